import { setText, showList } from "./elements.js";
import { showFace } from "./face.js";
import { showGraph } from "./graph.js";

const POLL_MS = 500;
const AVERAGED_POLLS = 8;
const UNREACHABLE = { face: null, status: "unreachable", why: "The engine does not answer", remedy: "Retrying." };

const connection = document.getElementById("connection");
const sources = document.getElementById("sources");
let recent = [];

function request(path) {
  // A page opened as user:token@host may not fetch addresses that inherit those credentials.
  return fetch(new URL(path, location.origin + location.pathname), { signal: AbortSignal.timeout(4000) });
}

function show(state) {
  recent = [...recent.slice(-AVERAGED_POLLS), state];
  const [oldest] = recent;
  const perSecond = (now, then = now) => Math.max(0, now - then) / (state.clock - oldest.clock || 1);
  showList(sources, "source", state.sources, (card, source, index) => {
    const fps = perSecond(source.frames, oldest.sources[index]?.frames);
    const latency = source.faces[0].latency_ms;
    const flow = [`${Math.round(fps)} fps`, ...(latency === undefined ? [] : [`${Math.round(latency)} ms latency`])];
    setText(card, ".name", source.name);
    setText(card, ".flow", fps ? flow.join(" · ") : "");
    showList(card.querySelector(".faces"), "face", source.faces, showFace);
    if (state.preview) showPreview(card.querySelector(".preview"), source).catch(() => {});
  });
  showGraph(state.nodes, state.nodes.map((node, index) => perSecond(node.cpu_seconds, oldest.nodes[index]?.cpu_seconds)));
}

async function showPreview(figure, source) {
  if (["disconnected", "stalled"].includes(source.faces[0].status)) {
    figure.hidden = true;
    return;
  }
  const response = await request(`preview.jpg?source=${encodeURIComponent(source.name)}`);
  if (response.status !== 200) return;
  const image = figure.querySelector("img");
  const previous = image.src;
  image.src = URL.createObjectURL(await response.blob());
  URL.revokeObjectURL(previous);
  figure.hidden = false;
}

/** An old reading must not stay on the screen as if it were new. */
function showUnreachable() {
  recent = [];
  for (const card of sources.children) {
    setText(card, ".flow", "");
    card.querySelector(".preview").hidden = true;
    showList(card.querySelector(".faces"), "face", [UNREACHABLE], showFace);
  }
}

async function poll() {
  const state = await request("state").then((response) => response.json()).catch(() => null);
  connection.textContent = state ? "Live" : "No connection";
  connection.className = state ? "live" : "lost";
  setTimeout(poll, POLL_MS);
  if (state) show(state);
  else showUnreachable();
}

poll();
