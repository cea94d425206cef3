import { fromTemplate, setText } from "./elements.js";

const graph = document.getElementById("graph");
const boxes = new Map();
let edges = [];

/** `loads` holds each node's share of a core. */
export function showGraph(nodes, loads) {
  if (nodes.map((node) => node.name).join() !== [...boxes.keys()].join()) layOut(nodes);
  const busiest = Math.max(...loads, 0.01);
  nodes.forEach((node, index) => {
    const box = boxes.get(node.name);
    setText(box, ".load", `${(100 * loads[index]).toFixed(1)}%`);
    setText(box, ".dropped", node.dropped ? `${node.dropped} lost` : "");
    box.querySelector("i").style.width = `${(100 * loads[index]) / busiest}%`;
  });
  drawEdges();
}

/** Each node stands one layer behind the last of its inputs. */
function layOut(nodes) {
  const inputs = new Map(nodes.map((node) => [node.name, node.inputs]));
  const depths = new Map();
  const depth = (name) => {
    if (!depths.has(name)) depths.set(name, Math.max(-1, ...inputs.get(name).map(depth)) + 1);
    return depths.get(name);
  };
  const layers = [];
  boxes.clear();
  for (const { name } of nodes) {
    boxes.set(name, fromTemplate("node"));
    setText(boxes.get(name), ".name", name);
    (layers[depth(name)] ??= document.createElement("div")).append(boxes.get(name));
  }
  edges = nodes.flatMap((node) => node.inputs.map((input) => [input, node.name, depth(node.name) - depth(input)]));
  graph.classList.toggle("long", layers.length > 14);
  graph.replaceChildren(graph.firstElementChild, ...layers);
}

function drawEdges() {
  const origin = graph.getBoundingClientRect();
  const across = getComputedStyle(graph).flexDirection === "row";
  // Points are given along the flow and then beside it.
  const point = (along, beside) => (across ? `${along},${beside}` : `${beside},${along}`);
  const extent = (name) => {
    const { left, top, width, height } = boxes.get(name).getBoundingClientRect();
    const [x, y] = [[left - origin.left, width], [top - origin.top, height]];
    return across ? [...x, ...y] : [...y, ...x];
  };
  const curves = edges.map(([producer, consumer, layers]) => {
    const [start, length, side, breadth] = extent(producer);
    const [end, endLength, endSide, endBreadth] = extent(consumer);
    if (layers > 1) {
      const [from, to, bow] = [start + length / 2, end + endLength / 2, Math.min(side, endSide) - 22 - 2 * layers];
      return `M${point(from, side)}C${point(from, bow)} ${point(to, bow)} ${point(to, endSide)}`;
    }
    const [from, to, middle] = [side + breadth / 2, endSide + endBreadth / 2, (start + length + end) / 2];
    return `M${point(start + length, from)}C${point(middle, from)} ${point(middle, to)} ${point(end, to)}`;
  });
  graph.querySelector("path").setAttribute("d", curves.join(""));
}

new ResizeObserver(drawEdges).observe(graph);
