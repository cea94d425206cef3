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
      // Go around the layers between, on the side of the flow that the two nodes lean to.
      const under = side + breadth / 2 + endSide + endBreadth / 2 > (across ? origin.height : origin.width) + 4;
      const rim = ([, , near, size]) => (under ? near + size : near);
      const passed = [...boxes.keys()].map(extent).filter(([along]) => along >= start - 1 && along <= end + 1);
      const lane = under ? Math.max(...passed.map(rim)) + 4 + 3 * layers : Math.min(...passed.map(rim)) - 4 - 3 * layers;
      const [from, to] = [start + 0.6 * length, end + 0.4 * endLength];
      const leave = `M${point(from, rim(extent(producer)))}Q${point(from, lane)} ${point(from + 14, lane)}`;
      return `${leave}L${point(to - 14, lane)}Q${point(to, lane)} ${point(to, rim(extent(consumer)))}`;
    }
    const [from, to, middle] = [side + breadth / 2, endSide + endBreadth / 2, (start + length + end) / 2];
    return `M${point(start + length, from)}C${point(middle, from)} ${point(middle, to)} ${point(end, to)}`;
  });
  graph.querySelector("path").setAttribute("d", curves.join(""));
}

new ResizeObserver(drawEdges).observe(graph);
