// The points of a scatter plot, on uPlot's canvas.

import { remembering } from "../remembering.js";

export const MOST_RINGED = 100;
const MOST_NAMED = 40;
const MOST_CIRCLES = 2000;
const [INK, FLAG] = ["#1f2933", "#a8231b"];

/** Functions from a row's index to its place in the plot's area, in CSS pixels, and whether that is in view. */
export function placesIn({ scales, bbox }, { x, y }) {
  const [width, height] = [bbox.width / uPlot.pxRatio, bbox.height / uPlot.pxRatio];
  const [across, up] = [width / (scales.x.max - scales.x.min), height / (scales.y.max - scales.y.min)];
  const left = (index) => (x[index] - scales.x.min) * across;
  const top = (index) => (scales.y.max - y[index]) * up;
  const isInView = (index) => left(index) >= 0 && left(index) <= width && top(index) >= 0 && top(index) <= height;
  return { left, top, isInView, width, height };
}

/** Each row's colour, or none if it is hidden. */
const colorsOf = remembering((groups, count) => {
  const colors = Array(count).fill(null);
  for (const { color, members } of groups) for (const index of members) colors[index] = color;
  return colors;
});

/** Rows come most anomalous first. They are painted from the last, so that those lie on top and no one group does. */
export function paint(chart, scene) {
  const { ctx, bbox } = chart;
  const places = placesIn(chart, scene);
  const colors = colorsOf(scene.groups, scene.x.length);
  const inView = [];
  for (let index = 0; index < colors.length; index++) if (colors[index] && places.isInView(index)) inView.push(index);
  const radius = inView.length > MOST_CIRCLES ? 1 : inView.length > 300 ? 2.5 : 4;
  const circle = (index, size) => {
    ctx.beginPath();
    ctx.arc(places.left(index), places.top(index), size, 0, 2 * Math.PI);
  };

  ctx.save();
  ctx.translate(bbox.left, bbox.top);
  ctx.scale(uPlot.pxRatio, uPlot.pxRatio);
  ctx.globalAlpha = scene.found.size ? 0.3 : 0.85;
  if (inView.length > MOST_CIRCLES) {
    ctx.drawImage(dots(inView.toReversed(), colors, places), 0, 0);
  } else {
    for (const index of inView.toReversed()) {
      circle(index, radius);
      ctx.fillStyle = colors[index];
      ctx.fill();
    }
  }
  ctx.globalAlpha = 1;
  ctx.lineWidth = 1.25;
  const [flagged, found] = [scene.flagged, scene.found].map((rows) =>
    [...rows].filter((index) => colors[index] && places.isInView(index)),
  );
  for (const [color, rows] of [
    [FLAG, flagged],
    [INK, found],
  ]) {
    ctx.strokeStyle = color;
    for (const index of rows.slice(0, MOST_RINGED)) {
      circle(index, radius + 2);
      ctx.stroke();
    }
  }
  const named = scene.found.size ? found : inView;
  if (scene.names && named.length <= MOST_NAMED) writeNames(ctx, named, scene.names, places);
  ctx.restore();
}

/** A picture with four pixels for each row. Setting them costs far less than a call to the canvas. */
function dots(indexes, colors, { left, top, width, height }) {
  const image = new ImageData(Math.ceil(width) + 2, Math.ceil(height) + 2);
  const pixels = new DataView(image.data.buffer);
  const rgba = new Map();
  for (const index of indexes) {
    const color = colors[index];
    if (!rgba.has(color)) rgba.set(color, parseInt(`${color.slice(1)}ff`, 16));
    const [value, corner] = [rgba.get(color), Math.floor(top(index)) * image.width + Math.floor(left(index))];
    for (const offset of [0, 1, image.width, image.width + 1]) pixels.setUint32(4 * (corner + offset), value);
  }
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Beside their points. A name that would cover another is left to the tooltip. */
function writeNames(ctx, indexes, names, { left, top, width }) {
  Object.assign(ctx, { font: "12px system-ui, sans-serif", fillStyle: INK, textAlign: "left", textBaseline: "middle" });
  const written = [];
  for (const index of indexes) {
    const length = ctx.measureText(names[index]).width;
    const [x, y] = [left(index) + 8 + length < width ? left(index) + 8 : left(index) - 8 - length, top(index)];
    const covers = (other) => Math.abs(other.y - y) < 13 && x < other.x + other.length && other.x < x + length;
    if (length > width / 2 || written.some(covers)) continue;
    written.push({ x, y, length });
    ctx.fillText(names[index], x, y);
  }
}
