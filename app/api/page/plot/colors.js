// How a column's cells become colours: one for each group, or a scale if they are many different numbers.

import { figure } from "../text.js";

// The report's colours: Okabe and Ito's, then three of Paul Tol's. The scale is viridis, without its palest end.
const COLORS = [
  "#0072b2",
  "#e69f00",
  "#009e73",
  "#cc79a7",
  "#56b4e9",
  "#d55e00",
  "#000000",
  "#332288",
  "#999933",
  "#882255",
];
const SCALE = ["#440154", "#443983", "#31688e", "#21918c", "#35b779", "#90d743"];
const [OTHERS, BLANK] = ["#6b7480", "#bcc3cb"];

const byName = new Intl.Collator("en", { numeric: true }).compare;

/** The groups of a column's cells, each {name, color, members}. Members are indexes of the cells. */
export function groupsOf(cells) {
  const byCell = Map.groupBy(cells.keys(), (index) => String(cells[index] ?? ""));
  const blank = byCell.get("");
  byCell.delete("");
  const isMeasure = byCell.size > COLORS.length && [...byCell.keys()].every((cell) => Number.isFinite(Number(cell)));
  const groups = isMeasure ? ranges([...byCell.values()].flat(), cells.map(Number)) : levels(byCell);
  return blank ? [...groups, { name: "No value", color: BLANK, members: blank }] : groups;
}

/** The largest levels each get a colour, and the rest share one. */
function levels(byCell) {
  const largestFirst = [...byCell].sort(([, one], [, other]) => other.length - one.length);
  const rest = largestFirst.splice(COLORS.length);
  const groups = largestFirst
    .sort(([one], [other]) => byName(one, other))
    .map(([name, members], index) => ({ name, color: COLORS[index], members }));
  const others = { name: `${rest.length} more`, color: OTHERS, members: rest.flatMap(([, members]) => members) };
  return rest.length ? [...groups, others] : groups;
}

/** Quantiles, so that one extreme value does not leave all the other rows the same colour. */
function ranges(indexes, values) {
  const sorted = Float64Array.from(indexes, (index) => values[index]).sort();
  const bounds = SCALE.map((_, step) => sorted[Math.ceil((sorted.length * (step + 1)) / SCALE.length) - 1]);
  const byStep = Map.groupBy(indexes, (index) => bounds.findIndex((bound) => values[index] <= bound));
  return SCALE.flatMap((color, step) => {
    const members = byStep.get(step);
    if (!members) return [];
    const least = members.reduce((found, index) => Math.min(found, values[index]), Infinity);
    return { name: [...new Set([least, bounds[step]].map((value) => figure(value, 6)))].join(" to "), color, members };
  });
}
