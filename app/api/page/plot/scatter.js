// A scatter plot to explore. uPlot (vendor/uplot) keeps the scales and draws the axes.
//
// A scene is {x, y, titles, groups, names, flagged, found, chosen, describe, choose}. Rows are indexes into x and y:
// `groups` hold those on show, and `flagged` and `found` are Sets of them.

import { render } from "../dom.js";
import { figure } from "../text.js";
import { followPointer } from "./gestures.js";
import { paint, placesIn } from "./paint.js";

export const ZOOM_STEP = 1.6;
const MOST_ZOOM = 1e6;
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Scatter {
  #host;
  #chart;
  #scene;
  #whole; // the range of each scale when not zoomed
  #parts; // the tooltip and the rings, which move without the canvas being painted again

  constructor(host) {
    this.#host = host;
    new ResizeObserver(() => host.isConnected && this.#chart.setSize(this.#size())).observe(host);
    host.addEventListener("keydown", (event) => this.#press(event) && event.preventDefault());
  }

  show(scene) {
    const before = this.#scene;
    this.#scene = scene;
    if (scene.x !== before?.x || scene.y !== before.y) return this.#build();
    if (scene.groups !== before.groups || scene.found !== before.found) this.#chart.redraw(false);
    if (scene.chosen !== before.chosen && scene.chosen != null) this.#bringIntoView(scene.chosen);
    this.#mark(this.#parts.chosen, scene.chosen);
  }

  destroy() {
    this.#chart.destroy();
  }

  /** About a place in pixels; if none is given, about the chosen row or the centre. */
  zoom(factor, place) {
    const { left, top, width, height, isInView } = this.#places;
    const { chosen } = this.#scene;
    const [x, y] =
      place ?? (chosen != null && isInView(chosen) ? [left(chosen), top(chosen)] : [width / 2, height / 2]);
    this.#moveTo(x - x / factor, y - y / factor, x + (width - x) / factor, y + (height - y) / factor);
  }

  pan(dx, dy) {
    const { width, height } = this.#places;
    this.#moveTo(-dx, -dy, width - dx, height - dy);
  }

  reset() {
    this.#chart.batch(() =>
      Object.entries(this.#whole).forEach(([key, range]) => this.#chart.setScale(key, { ...range })),
    );
  }

  point(place, reach) {
    const index = place && this.#nearest(place, reach);
    const { tooltip, pointed } = this.#parts;
    this.#mark(pointed, index);
    if ((tooltip.hidden = index == null)) return;
    render(tooltip, this.#scene.describe(index));
    const { left, top, width, height } = this.#places;
    const beside = (at, size, room) => `${Math.max(0, at + 12 + size < room ? at + 12 : at - 12 - size)}px`;
    tooltip.style.left = beside(left(index), tooltip.offsetWidth, width);
    tooltip.style.top = beside(top(index), tooltip.offsetHeight, height);
  }

  choose(place, reach) {
    this.#scene.choose(this.#nearest(place, reach));
  }

  get #places() {
    return placesIn(this.#chart, this.#scene);
  }

  #size() {
    return { width: this.#host.clientWidth || 300, height: this.#host.clientHeight || 300 };
  }

  #build() {
    const { x, y, titles } = this.#scene;
    this.#chart?.destroy();
    this.#whole = { x: rangeOf(x), y: rangeOf(y) };
    const part = (className) => Object.assign(document.createElement("div"), { className, hidden: true });
    this.#parts = { chosen: part("ring"), pointed: part("ring"), tooltip: part("tooltip") };
    const bind = {
      mousedown: (_, __, start) => (event) => event.button === 0 && !event.shiftKey && start(event),
      dblclick: () => () => this.reset(),
    };
    const options = {
      ...this.#size(),
      mode: 2,
      legend: { show: false },
      cursor: { x: false, y: false, points: { show: false }, dataIdx: () => null, drag: { dist: 6 }, bind },
      scales: { x: { time: false, auto: false, ...this.#whole.x }, y: { auto: false, ...this.#whole.y } },
      axes: titles.map(axis),
      series: [{}, { paths: () => null }],
      hooks: { draw: [(chart) => this.#draw(chart)] },
    };
    this.#chart = new uPlot(options, [null, [x, y]], this.#host);
    this.#chart.over.append(...Object.values(this.#parts));
    followPointer(this.#chart.over, this);
    this.reset();
  }

  #draw(chart) {
    if (chart !== this.#chart) return;
    paint(chart, this.#scene);
    this.#mark(this.#parts.chosen, this.#scene.chosen);
    this.point(null);
    const isZoomed = ["x", "y"].some((key) => spanOf(chart.scales[key]) < 0.999 * spanOf(this.#whole[key]));
    this.#host.classList.toggle("zoomed", isZoomed);
  }

  #mark(ring, index) {
    const { left, top, isInView } = this.#places;
    if (!(ring.hidden = index == null || !isInView(index))) ring.style.translate = `${left(index)}px ${top(index)}px`;
  }

  /** Show this box of pixels, as far as it lies within the whole plot. */
  #moveTo(left, top, right, bottom) {
    const chart = this.#chart;
    const ranges = Object.entries({ x: [left, right], y: [bottom, top] }).map(([key, pixels]) => {
      const [whole, [from, to]] = [this.#whole[key], pixels.map((pixel) => chart.posToVal(pixel, key))];
      const span = Math.min(to - from, spanOf(whole));
      const min = Math.max(whole.min, Math.min(from, whole.max - span));
      return span * MOST_ZOOM > spanOf(whole) && [key, { min, max: min + span }];
    });
    if (ranges.every(Boolean)) chart.batch(() => ranges.forEach((range) => chart.setScale(...range)));
  }

  #bringIntoView(index) {
    const { left, top, width, height, isInView } = this.#places;
    if (!isInView(index)) this.pan(width / 2 - left(index), height / 2 - top(index));
  }

  /** The row on show that costs least to reach from a place, if any costs less than `most`. */
  #nearest([x, y], most, cost = Math.hypot) {
    const { left, top } = this.#places;
    let found = null;
    for (const { members } of this.#scene.groups) {
      for (const index of members) {
        const price = cost(left(index) - x, top(index) - y);
        if (price < most) [found, most] = [index, price];
      }
    }
    return found;
  }

  /** Whether the key did something. */
  #press({ key, ctrlKey, metaKey, altKey }) {
    if (ctrlKey || metaKey || altKey) return false;
    if (key in DIRECTIONS) this.#step(DIRECTIONS[key]);
    else if (key === "+" || key === "=") this.zoom(ZOOM_STEP);
    else if (key === "-") this.zoom(1 / ZOOM_STEP);
    else if (key === "0") this.reset();
    else if (key === "Escape") this.#scene.choose(null);
    else return false;
    return true;
  }

  /** Choose the next row in a direction, preferring those straight ahead. */
  #step([across, down]) {
    const { left, top, width, height } = this.#places;
    const { chosen, choose } = this.#scene;
    if (chosen == null) return choose(this.#nearest([width / 2, height / 2], Infinity));
    const cost = (dx, dy) => {
      const ahead = dx * across + dy * down;
      return ahead > 0 ? ahead + 2 * Math.abs(dx * down - dy * across) : Infinity;
    };
    return choose(this.#nearest([left(chosen), top(chosen)], Infinity, cost) ?? chosen);
  }
}

const spanOf = ({ min, max }) => max - min;

function rangeOf(values) {
  const [min, max] = [Math.min, Math.max].map((pick) => values.reduce((one, other) => pick(one, other)));
  const margin = (max - min) / 20 || Math.abs(max) || 1;
  return { min: min - margin, max: max + margin };
}

const axis = (label, index) => ({
  label,
  scale: "xy"[index],
  stroke: "#1f2933",
  labelFont: "600 13px system-ui, sans-serif",
  labelSize: 20,
  grid: { stroke: "#e8ebee", width: 1 },
  ticks: { show: false },
  space: index ? 40 : 70,
  size: (_, ticks) => (index ? 12 + 7 * Math.max(2, ...(ticks ?? []).map(({ length }) => length)) : 24),
  values: (_, ticks) => ticks.map((tick) => figure(tick, 10)),
});
