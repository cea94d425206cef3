import { setText } from "./elements.js";

const TREND_SPANS = [30, 60, 120];
const PRESSURE_SCALE = [40, 200];
const BASES = {
  population: "From a population model, not calibrated to this person",
  cuff: "Calibrated to this person's cuff readings",
};

export function showFace(element, face) {
  const measured = face.status === "ok";
  element.dataset.status = face.status;
  setText(element, ".title", face.face === null ? "Heart rate" : `Face ${face.face}`);
  setText(element, ".bpm", measured ? Math.round(face.hr_bpm) : "–");
  element.querySelector("meter").value = face.quality ?? 0;
  element.querySelector(".advice").hidden = measured;
  setText(element, ".why", face.why);
  setText(element, ".remedy", face.remedy);
  showWave(element.querySelector(".wave"), face);
  showTrend(element.querySelector(".trend"), face);
  showPressure(element.querySelector(".pressure"), face);
}

/** A line through points in a box of 100 by 100, broken at each null. */
function draw(figure, points) {
  const moves = points.map((point, index) => (point ? `${points[index - 1] ? "L" : "M"}${point}h0` : ""));
  figure.querySelector("path").setAttribute("d", moves.join(""));
}

function showWave(figure, { wave, wave_seconds }) {
  figure.hidden = !wave;
  if (!wave) return;
  setText(figure, "figcaption", `Pulse wave, last ${Math.round(wave_seconds)} seconds`);
  draw(figure, wave.map((value, index) => [(100 * index) / (wave.length - 1), 50 - 46 * value]));
}

function showTrend(figure, { trend = [], t }) {
  const rates = trend.map(([, bpm]) => bpm).filter((bpm) => bpm !== null);
  figure.hidden = !rates.length;
  if (!rates.length) return;
  const low = 5 * Math.floor(Math.min(...rates) / 5) - 5;
  const high = 5 * Math.ceil(Math.max(...rates) / 5) + 5;
  const span = TREND_SPANS.find((seconds) => t - trend[0][0] <= seconds) ?? TREND_SPANS.at(-1);
  setText(figure, "figcaption", `Heart rate, last ${span} seconds`);
  const place = ([time, bpm]) => [100 - (100 * (t - time)) / span, (100 * (high - bpm)) / (high - low)];
  draw(figure, trend.map((point) => (point[1] === null ? null : place(point))));
  setText(figure, ".low", low);
  setText(figure, ".high", high);
}

function showPressure(figure, face) {
  figure.hidden = face.status !== "ok" || !("bp_basis" in face);
  setText(figure, ".basis", BASES[face.bp_basis] ?? `No estimate: ${face.bp_why?.toLowerCase()}`);
  for (const kind of ["sbp", "dbp"]) {
    const row = figure.querySelector(`.${kind}`);
    const interval = face[`${kind}_interval`];
    row.hidden = !interval;
    if (!interval) continue;
    const [low, high] = interval;
    const bar = row.querySelector(".track div");
    bar.style.left = `${percent(low, PRESSURE_SCALE)}%`;
    bar.style.right = `${100 - percent(high, PRESSURE_SCALE)}%`;
    bar.firstElementChild.style.left = `${percent(face[`${kind}_mmhg`], interval)}%`;
    setText(row, "b", `${Math.round(low)}–${Math.round(high)}`);
  }
}

function percent(value, [low, high]) {
  return Math.min(100, Math.max(0, (100 * (value - low)) / (high - low)));
}
