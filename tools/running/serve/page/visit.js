// Measuring the visitor: ask for the camera, send its frames, guide, and show the result.

import { Camera } from "./camera.js";
import { setText, showList } from "./elements.js";
import { showBox, showFace } from "./face.js";
import { request } from "./server.js";

const SEND_MS = 200;
const PATIENCE_SECONDS = 30;
const WAITING = { face: null, status: "starting", why: "Looking for your face", remedy: "Face the light, and sit still." };
const NOTHING = { face: null, status: "too_short", why: "Too short to measure", remedy: "It takes ten seconds or more." };

const card = document.getElementById("visit");
const part = (selector) => card.querySelector(selector);
let finishing = false;
let path = null;

async function ask(address, options) {
  const response = await request(address, options, PATIENCE_SECONDS).catch(() => {
    throw new Error("The engine does not answer.");
  });
  if (!response.ok) throw new Error(`The engine says: ${await response.text()}.`);
  return response.json();
}

function enter(phase, message) {
  card.dataset.phase = phase;
  setText(card, ".message", message);
}

/** Of several faces, the visitor's is the largest. */
function showVisitor(faces, otherwise) {
  const size = ({ face_box }) => (face_box ? face_box[2] * face_box[3] : 0);
  const face = faces.reduce((best, each) => (size(each) > size(best) ? each : best), faces[0] ?? otherwise);
  showList(part(".faces"), "face", [{ ...face, face: null, label: null, face_box: null }], showFace);
  return face;
}

async function measure(camera) {
  const { key, seconds, max_bytes } = await ask(`visits?width=${camera.width}&height=${camera.height}`, { method: "POST" });
  path = `visits/${key}`;
  let failure;
  camera.record(max_bytes).catch((error) => (failure = new Error(`The camera could not be read: ${error.message}`)));
  Object.assign(part("progress"), { max: seconds, value: 0 });
  enter("measuring", "Keep still, with this page in view.");
  while (!finishing && !camera.lost) {
    await new Promise((resume) => setTimeout(resume, SEND_MS));
    if (failure) throw failure;
    const body = camera.take();
    if (!body.size) continue;
    const progress = await ask(path, { method: "POST", body });
    finishing ||= progress.done;
    part("progress").value = progress.good_seconds;
    showBox(part(".outline"), showVisitor(progress.faces, WAITING).face_box);
  }
  const cause = camera.lost ? "The camera went away or was turned. " : "";
  camera.close();
  const { faces } = await ask(path, { method: "DELETE" });
  path = null;
  const measured = faces.filter((face) => face.status === "ok");
  const { status, good_seconds } = showVisitor(measured.length ? measured : faces, NOTHING);
  enter("result", cause + (status === "ok" ? `Your result, from ${Math.round(good_seconds)} good seconds.` : "No result."));
}

function abandon() {
  if (path) request(path, { method: "DELETE", keepalive: true }).catch(() => {});
  path = null;
}

async function start() {
  let camera;
  finishing = false;
  showVisitor([], WAITING);
  showBox(part(".outline"), null);
  enter("asking", "Allow this page to use the camera.");
  try {
    camera = await Camera.open(part("video"));
    await measure(camera);
  } catch (error) {
    enter("failed", error.message);
    camera?.close();
    abandon();
  }
}

part(".start").addEventListener("click", start);
part(".finish").addEventListener("click", () => (finishing = true));
addEventListener("pagehide", abandon);
