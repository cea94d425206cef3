import { setText, showList } from "./elements.js";
import { showFace } from "./face.js";
import { showGraph } from "./graph.js";
import { request } from "./server.js";

const RETRY_MS = 500;
const AVERAGED_POLLS = 8;
const UNREACHABLE = { heading: "No connection", why: "The engine does not answer", remedy: "Retrying." };
const REFUSALS = {
  401: { heading: "Locked", why: "The token was refused", remedy: "Reload the page, and give the token as the password." },
  403: { heading: "Locked", why: "This address was refused", remedy: "Open the page as localhost, or set a token." },
};

const connection = document.getElementById("connection");
const sources = document.getElementById("sources");
let recent = [];
let over = false;

function show(state) {
  recent = [...recent.slice(-AVERAGED_POLLS), state];
  const [oldest] = recent;
  const perSecond = (now, then = now) => Math.max(0, now - then) / (state.clock - oldest.clock || 1);
  showList(sources, "source", state.sources, (card, source, index) => {
    const fps = perSecond(source.frames, oldest.sources[index]?.frames);
    const latency = source.faces[0].latency_ms;
    const flow = [`${Math.round(fps)} fps`, ...(latency === undefined ? [] : [`${Math.round(latency)} ms latency`])];
    setText(card, ".name", source.name);
    setText(card, ".flow", fps && !state.over ? flow.join(" · ") : "");
    showList(card.querySelector(".faces"), "face", source.faces, showFace);
    const preview = card.querySelector(".preview");
    // Only a record has a time. Without one there is no picture to go with it.
    if (!state.preview || !("t" in source.faces[0])) preview.hidden = true;
    else showPreview(preview, source).catch(() => {});
  });
  document.getElementById("visit").hidden = !state.visits;
  document.getElementById("graph-card").hidden = !state.nodes.length;
  showGraph(state.nodes, state.nodes.map((node, index) => perSecond(node.cpu_seconds, oldest.nodes[index]?.cpu_seconds)));
}

async function showPreview(figure, source) {
  const response = await request(`preview.jpg?source=${encodeURIComponent(source.name)}`);
  if (response.status !== 200) return;
  const image = figure.querySelector("img");
  const previous = image.src;
  image.src = URL.createObjectURL(await response.blob());
  URL.revokeObjectURL(previous);
  figure.hidden = false;
}

/** An old reading must not stay on the screen as if it were new. */
function showTrouble({ heading, why, remedy }) {
  recent = [];
  showConnection(heading, "lost");
  if (!sources.children.length) showList(sources, "source", [null], () => {});
  for (const card of sources.children) {
    setText(card, ".flow", "");
    card.querySelector(".preview").hidden = true;
    showList(card.querySelector(".faces"), "face", [{ face: null, status: "unreachable", why, remedy }], showFace);
  }
}

function showConnection(text, kind) {
  connection.textContent = text;
  connection.className = kind;
}

async function poll() {
  const response = await request(recent.length ? "state?next" : "state").catch(() => null);
  const state = response?.ok && (await response.json().catch(() => null));
  // The server holds each answer back, which paces a page even where the browser slows its timers.
  if (state && !state.over) queueMicrotask(poll);
  else setTimeout(poll, RETRY_MS);
  if (state) {
    over = state.over;
    showConnection(over ? "Ended" : "Live", over ? "" : "live");
    show(state);
  } else if (response || !over) {
    showTrouble(REFUSALS[response?.status] ?? UNREACHABLE);
  }
}

poll();
