"use strict";
// Times are microseconds. The trace's own text reaches the page only through textContent and fillText.
const byId = (id) => document.getElementById(id);
const { title, tracks, words, spans: rows, critical, summary } = JSON.parse(byId("data").textContent);
const spans = rows.map(([track, name, start, length, submitted, ready, why, after, label, failed, bytes]) =>
  ({ track, name: words[name], start, end: start + length, submitted, ready, why: words[why], after, label, failed, bytes }));
critical.forEach((at) => (spans[at].isCritical = true));
const lanes = tracks.map(() => []);
spans.forEach((span) => lanes[span.track].push(span));
lanes.forEach((lane) => lane.sort((a, b) => a.end - b.end));

const PALETTE = ["#3b7dd8", "#e8833a", "#2f9e77", "#a865c9", "#c9a227", "#2aa7c4", "#d6619a", "#7d8b3a"];
const colours = new Map(summary.codelets.map((codelet, k) => [codelet.name, PALETTE[k % PALETTE.length]]));
const scaled = (value, units) => {
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log10(value) / 3)));
  return `${+(value / 1000 ** power).toPrecision(3)} ${units[power]}`;
};
const time = (microseconds) => scaled(Math.max(0, microseconds) * 1000, ["ns", "µs", "ms", "s"]);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB"]);

document.title = byId("title").textContent = title;
byId("facts").textContent = `${summary.tasks.toLocaleString("en")} tasks in ${time(summary.seconds * 1e6)}`;
byId("verdict").textContent = summary.verdict;
for (const [heading, totals] of [["Codelet", summary.codelets], ["Worker", summary.workers], ["Link", summary.links],
  ["On the critical path", summary.critical_path_codelets], ["Placed because", summary.reasons]].filter(([, totals]) => totals.length)) {
  const table = byId("tables").appendChild(document.createElement("section")).appendChild(document.createElement("table"));
  const addRow = (tag, cells) => {
    const row = table.insertRow();
    cells.forEach((text) => (row.appendChild(document.createElement(tag)).textContent = text));
    return row.firstChild;
  };
  addRow("th", [heading, heading === "Link" ? "data" : "tasks", "time", "share"]);
  for (const { name, count, bytes, seconds, share } of totals) {
    const cell = addRow("td", [name, heading === "Link" ? size(bytes) : count.toLocaleString("en"), time(seconds * 1e6), `${Math.round(100 * share)}%`]);
    if (totals === summary.codelets) cell.insertBefore(document.createElement("i"), cell.firstChild).style.background = colours.get(name);
  }
}

const canvas = byId("canvas"), pen = canvas.getContext("2d"), tip = byId("tip");
const LEFT = 104, TOP = 24, ROW = Math.max(14, Math.min(40, Math.floor(560 / tracks.length)));
const last = spans.reduce((last, span) => Math.max(last, span.end), 0);
const first = spans.reduce((first, span) => Math.min(first, span.bytes ? span.start : span.submitted), last);
const whole = Math.max(last - first, 0.001);
let from = first, width = whole, selected = null, drag = null;
const room = () => canvas.clientWidth - LEFT;
const toX = (moment) => LEFT + ((moment - from) / width) * room();
const toMoment = (x) => from + ((x - LEFT) / room()) * width;

// The first span of a lane that ends after a moment.
function firstAfter(lane, moment) {
  let low = 0, high = lane.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (lane[middle].end > moment) high = middle;
    else low = middle + 1;
  }
  return low;
}

function drawAxis(style, height) {
  const decade = 10 ** Math.floor(Math.log10((width * 110) / room()));
  const step = [1, 2, 5, 10].map((times) => times * decade).find((step) => (step / width) * room() >= 110);
  const [unit, name] = step >= 1e5 ? [1e6, "s"] : step >= 100 ? [1e3, "ms"] : [1, "µs"];
  for (let k = Math.ceil((from - first) / step); first + k * step <= from + width; k++) {
    const x = Math.round(toX(first + k * step));
    pen.fillStyle = style.getPropertyValue("--line");
    pen.fillRect(x, TOP - 6, 1, height);
    pen.fillStyle = style.getPropertyValue("--faint");
    pen.fillText(`${+((k * step) / unit).toPrecision(12)} ${name}`, x + 4, 10);
  }
}

// It draws one span for each pixel at most, so its cost does not grow with the trace.
function drawLane(lane, y) {
  for (let at = firstAfter(lane, from); at < lane.length && lane[at].start < from + width; ) {
    const span = lane[at], left = Math.max(LEFT, toX(span.start)), length = Math.min(canvas.clientWidth, toX(span.end)) - left;
    pen.globalAlpha = byId("critical").checked && !span.isCritical ? 0.15 : 1;
    pen.fillStyle = span.failed ? "#d92d20" : span.bytes ? "#8a94a6" : colours.get(span.name);
    pen.fillRect(left, y + 3, length > 4 ? length - 1 : Math.max(length, 1), ROW - 6);
    const text = span.bytes ? size(span.bytes) : span.label ?? span.name;
    pen.fillStyle = "#fff";
    if (length > 24 && pen.measureText(text).width + 8 < length) pen.fillText(text, left + 4, y + ROW / 2);
    at = Math.max(at + 1, firstAfter(lane, toMoment(left + 1)));
  }
  pen.globalAlpha = 1;
}

function draw() {
  const style = getComputedStyle(document.body), height = TOP + ROW * tracks.length, middle = (span) => TOP + (span.track + 0.5) * ROW;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [canvas.clientWidth * devicePixelRatio, height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle", lineWidth: 1.5, strokeStyle: style.color });
  drawAxis(style, height);
  lanes.forEach((lane, track) => {
    drawLane(lane, TOP + track * ROW);
    pen.fillStyle = style.color;
    pen.fillText(tracks[track], 0, TOP + (track + 0.5) * ROW, LEFT - 8);
  });
  if (selected) {
    pen.strokeRect(toX(selected.start), middle(selected) - ROW / 2 + 2, toX(selected.end) - toX(selected.start), ROW - 4);
    for (const earlier of selected.after.map((at) => spans[at])) {
      pen.stroke(new Path2D(`M${toX(earlier.end)} ${middle(earlier)}L${toX(selected.start)} ${middle(selected)}`));
      pen.fillRect(toX(earlier.end) - 3, middle(earlier) - 3, 6, 6);
    }
  }
  byId("range").textContent = `${time(width)} shown`;
}

function show(start, length) {
  width = Math.min(whole, Math.max(length, 0.01));
  from = Math.max(first, Math.min(start, first + whole - width));
  draw();
}
function zoom(factor, around = from + width / 2) {
  const length = Math.min(whole, Math.max(width * factor, 0.01));
  show(around - ((around - from) / width) * length, length);
}
function spanAt(event) {
  const box = canvas.getBoundingClientRect(), x = event.clientX - box.left, lane = lanes[Math.floor((event.clientY - box.top - TOP) / ROW)] ?? [];
  const span = lane[firstAfter(lane, toMoment(x - 1))];
  return x >= LEFT && span?.start <= toMoment(x + 1) ? span : null;
}
const describe = (span) => span.bytes
  ? `${size(span.bytes)} in ${time(span.end - span.start)}`
  : `${span.name}${span.label === null ? "" : ` (${span.label})`}${span.failed ? " failed" : ""}\nran for ${time(span.end - span.start)} on ${tracks[span.track]}\n` +
    `waited ${time(span.ready - span.submitted)} for other tasks, then ${time(span.start - span.ready)} to start\n${span.why}`;

canvas.addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(event.deltaY * 0.002), toMoment(event.clientX - canvas.getBoundingClientRect().left));
  show(from + (event.deltaX / room()) * width, width);
}, { passive: false });
canvas.onpointerdown = (event) => (drag = { x: event.clientX, from });
canvas.onpointerleave = () => ([drag, tip.hidden] = [null, true]);
canvas.onpointerup = (event) => {
  if (Math.abs(event.clientX - drag?.x) < 3) selected = spanAt(event);
  drag = null;
  draw();
};
canvas.onpointermove = (event) => {
  if (drag) show(drag.from - ((event.clientX - drag.x) / room()) * width, width);
  const span = drag ? null : spanAt(event);
  tip.hidden = !span;
  if (!span) return;
  tip.textContent = describe(span);
  Object.assign(tip.style, { left: `${Math.min(event.clientX + 12, innerWidth - 440)}px`, top: `${event.clientY + 16}px` });
};
const KEYS = { "+": () => zoom(0.5), "-": () => zoom(2), ArrowLeft: () => show(from - width / 5, width), ArrowRight: () => show(from + width / 5, width) };
canvas.onkeydown = (event) => KEYS[event.key]?.();
[byId("in").onclick, byId("out").onclick, byId("all").onclick] = [KEYS["+"], KEYS["-"], () => show(first, whole)];
byId("critical").onchange = window.onresize = draw;
draw();
