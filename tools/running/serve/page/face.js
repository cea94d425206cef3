import { setText, showList } from "./elements.js";

const TREND_SPANS = [30, 60, 120];
const PRESSURE_TICKS = [40, 80, 120, 160, 200];
const PRESSURE_SCALE = [PRESSURE_TICKS[0], PRESSURE_TICKS.at(-1)];
const OTHERS = [
  { field: "breaths_per_min", title: "Breathing", unit: "a minute", why: "breathing_why" },
  { field: "rmssd_ms", title: "Variability (RMSSD)", unit: "ms", why: "hrv_why" },
];
const SIGNED = new Intl.NumberFormat("en", { maximumFractionDigits: 0, signDisplay: "exceptZero" });
const BASES = {
  population: "From a population model, not calibrated to this person",
  demographic: "From the stated age, sex and size, not calibrated to this person",
  cuff: "Calibrated to this person's cuff readings",
};

export function showFace(element, face) {
  const measured = face.status === "ok";
  element.dataset.status = face.status;
  const names = [face.face === null ? "Heart rate" : `Face ${face.face}`, face.zone, face.label];
  setText(element, ".title", names.filter(Boolean).join(" · "));
  showBox(element.querySelector(".where"), face.face_box);
  setText(element, ".bpm", measured ? Math.round(face.hr_bpm) : "–");
  showSignal(element.querySelector(".signal"), face.signal ?? null);
  element.querySelector(".advice").hidden = measured;
  setText(element, ".why", face.why);
  setText(element, ".remedy", face.remedy);
  showWave(element.querySelector(".wave"), face);
  showOthers(element.querySelector(".others"), face);
  showTrend(element.querySelector(".trend"), face);
  showPressure(element.querySelector(".pressure"), face);
}

/** Place the child of `frame`, which stands for the picture, on a box given in shares of it. */
export function showBox(frame, box) {
  frame.hidden = !box;
  if (!box) return;
  const [left, top, width, height] = box.map((share) => `${100 * share}%`);
  Object.assign(frame.firstElementChild.style, { left, top, width, height });
}

function showSignal(label, signal) {
  label.hidden = signal === null;
  label.querySelector("meter").value = signal ?? 0;
  setText(label, "span", signal >= 0.5 ? "Good signal" : "Weak signal");
}

function showOthers(list, face) {
  const known = OTHERS.filter(({ field, why }) => face.status === "ok" && (face[field] ?? face[why]) !== undefined);
  list.hidden = !known.length;
  showList(list, "other", known, (item, { field, title, unit, why }) => {
    setText(item, "dt", title);
    setText(item, "dd", face[why] ?? `${Math.round(face[field])} ${unit}`);
    item.classList.toggle("missing", why in face);
  });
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

function basisOf(face) {
  const unverified = face.bp_profile === "unverified" ? ", though the face is not verified" : "";
  const shifts = [face.sbp_shift_mmhg, face.dbp_shift_mmhg].map((each) => SIGNED.format(each ?? 0)).join(" / ");
  return `${BASES[face.bp_basis]}${unverified}. The pulse added ${shifts} mmHg. This is no medical reading.`;
}

function showPressure(figure, face) {
  figure.hidden = face.status !== "ok" || !("bp_basis" in face);
  setText(figure, ".basis", face.sbp_interval ? basisOf(face) : `No estimate: ${face.bp_why?.toLowerCase()}`);
  figure.querySelector(".scale").hidden = !face.sbp_interval;
  figure.querySelector(".scale div").replaceChildren(...PRESSURE_TICKS.map(tick));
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

function tick(mmhg) {
  const mark = document.createElement("span");
  mark.textContent = mmhg;
  mark.style.left = `${percent(mmhg, PRESSURE_SCALE)}%`;
  return mark;
}

function percent(value, [low, high]) {
  return Math.min(100, Math.max(0, (100 * (value - low)) / (high - low)));
}
