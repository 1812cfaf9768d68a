// The three charts of activity. A pointer or the arrow keys pick one period to read out.
import { call, latestOnly } from "./api.js";
import { byId, count, element, fill, hitRate, hitShare, moment, redraw, seriesColour, size, swatch } from "./page.js";

const HEIGHT = 130, TOP = 8, BOTTOM = 110, LEFT = 54;
// The periods on offer. Each is drawn in about a hundred parts.
const PERIODS = {
  day: { hours: 24, periodMinutes: 15 },
  week: { hours: 168, periodMinutes: 120 },
  month: { hours: 720, periodMinutes: 480 },
};
const TOTALS = ["hits", "misses", "saves", "uploadedBytes", "downloadedBytes"];

const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

// A chart with `series` stacks them as bars; one without draws its `value` as a curve.
const CHARTS = {
  "hit-rate": {
    title: "Hit rate",
    value: hitShare,
    format: hitRate,
    legend: (period) => [`${count(period.saves)} new ${period.saves === 1 ? "entry" : "entries"}`],
  },
  lookups: {
    title: "Lookups",
    series: { hits: "hit", misses: "missed" },
    colours: [0, 1],
    format: count,
    formatAxis: compact,
    base: 10,
  },
  traffic: {
    title: "Traffic",
    series: { downloadedBytes: "down", uploadedBytes: "up" },
    colours: [2, 3],
    format: size,
    base: 1024,
  },
};

const shape = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, ...children);
const sum = (numbers) => numbers.reduce((one, other) => one + other, 0);
const totalsOf = (periods) =>
  Object.fromEntries(TOTALS.map((name) => [name, sum(periods.map((period) => period[name]))]));
const valueOf = (chart, period) =>
  chart.value?.(period) ?? sum(Object.keys(chart.series).map((name) => period[name]));

// A round number, whose half is round too.
function ceiling(value, base) {
  const unit = base ** Math.floor(Math.log(Math.max(value, 1)) / Math.log(base));
  const steps = [2, 4, 6, 8, 10, 20, 40, 60, 80, 100, 200, 400, 600, 800, 1024];
  return unit * steps.find((step) => step * unit >= value);
}

function axes(chart, periods, scale) {
  const rules = [0, 0.5, 1].map((share) => share * scale.most).flatMap((value) => [
    shape("line", { class: "rule", x1: LEFT, x2: scale.x(periods.length), y1: scale.y(value), y2: scale.y(value) }),
    shape("text", { x: LEFT - 6, y: scale.y(value) + 4, "text-anchor": "end" }, (chart.formatAxis ?? chart.format)(value)),
  ]);
  const spansDays = periods.at(-1).start - periods[0].start > 2 * 86400e3;
  const style = spansDays ? { month: "short", day: "numeric" } : { hour: "numeric", minute: "2-digit" };
  const times = [1, 3, 5, 7].map((eighth) => Math.floor((periods.length * eighth) / 8)).map((index) =>
    shape("text", { x: scale.x(index), y: HEIGHT - 4, "text-anchor": "middle" },
      new Date(periods[index].start).toLocaleString(undefined, style)));
  return [...rules, ...times];
}

// It breaks where there were no lookups. The latest point is a large dot, since on the first day it is the only one.
function curve(chart, periods, scale) {
  const values = periods.map(chart.value);
  const steps = values.map((value, index) => {
    const pen = index === 0 || Number.isNaN(values[index - 1]) ? "M" : "L";
    return Number.isNaN(value) ? "" : `${pen}${scale.x(index + 0.5)} ${scale.y(value)}h0`;
  });
  const latest = steps.findLast(Boolean)?.replace("L", "M") ?? "";
  return [
    shape("path", { class: "curve", d: steps.join(""), tone: seriesColour(0) }),
    shape("path", { class: "curve now", d: latest, tone: seriesColour(0) }),
  ];
}

function bars(chart, periods, scale) {
  return periods.flatMap((period, index) => {
    let stacked = 0;
    return Object.keys(chart.series).map((name, place) => {
      stacked += period[name];
      return shape("rect", {
        x: scale.x(index), y: scale.y(stacked), tone: seriesColour(chart.colours[place]),
        width: scale.step * 0.8, height: BOTTOM - scale.y(period[name]),
      });
    });
  });
}

function caption(chart, period) {
  const legend = chart.legend?.(period) ?? Object.entries(chart.series).flatMap(([name, label], place) =>
    [swatch(seriesColour(chart.colours[place])), `${chart.format(period[name])} ${label}`]);
  return [
    element("span", {}, chart.title, period.start ? ` from ${moment(period.start)}` : ""),
    element("strong", { class: "figure" }, chart.format(valueOf(chart, period))),
    element("span", { class: "quiet" }, ...legend),
  ];
}

const pickedStarts = new Map();

function draw(figure, chart, periods) {
  const readout = element("figcaption");
  const svg = shape("svg", {
    "data-identity": figure.id, tabindex: 0, role: "img",
    "aria-label": `${chart.title}. The arrow keys read out each period.`,
  });
  const wasPicked = periods.findIndex((period) => period.start === pickedStarts.get(chart));
  redraw(figure, [readout, svg]);

  const step = Math.max(svg.clientWidth - LEFT, 1) / periods.length;
  const most = chart.series ? ceiling(Math.max(...periods.map((period) => valueOf(chart, period))), chart.base) : 1;
  const scale = { step, most, x: (index) => LEFT + index * step, y: (value) => BOTTOM - (value / most) * (BOTTOM - TOP) };
  const cursor = shape("rect", { class: "cursor", y: TOP, height: BOTTOM - TOP, width: 0 });
  svg.append(...axes(chart, periods, scale), ...(chart.series ? bars : curve)(chart, periods, scale), cursor);

  let picked;
  const pick = (index) => {
    picked = Math.max(0, Math.min(index, periods.length));
    pickedStarts.set(chart, periods[picked]?.start);
    fill(cursor, { x: scale.x(picked), width: periods[picked] ? step : 0 });
    readout.replaceChildren(...caption(chart, periods[picked] ?? totalsOf(periods)));
  };
  pick(wasPicked < 0 ? periods.length : wasPicked);
  svg.onpointermove = (event) => pick(Math.floor((event.offsetX - LEFT) / step));
  svg.onpointerleave = svg.onblur = () => pick(periods.length);
  svg.onkeydown = (event) => {
    readout.ariaLive = "polite";
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) pick(picked + move);
  };
}

let shownPeriods = [];

export function drawCharts() {
  if (shownPeriods.length === 0) return;
  for (const [id, chart] of Object.entries(CHARTS)) draw(byId(id), chart, shownPeriods);
}

export const chosenPeriod = () => PERIODS[byId("period").value];

// The server leaves idle periods out. All that it gives is drawn, so the totals are those of `status`.
async function readActivity() {
  const { hours, periodMinutes } = chosenPeriod();
  const { items } = await call("activity", { hours, periodMinutes });
  const length = periodMinutes * 60e3;
  const last = Math.max(Math.floor(Date.now() / length) * length, items.at(-1)?.start ?? 0);
  const first = Math.min(last - hours * 3600e3, items[0]?.start ?? last);
  const known = new Map(items.map((period) => [period.start, period]));
  return Array.from({ length: (last - first) / length + 1 }, (_, index) => first + index * length)
    .map((start) => known.get(start) ?? { ...totalsOf([]), start });
}

export const loadActivity = latestOnly(readActivity, (periods) => {
  shownPeriods = periods;
  drawCharts();
});
