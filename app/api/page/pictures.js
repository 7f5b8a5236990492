// What is drawn of the model on show: the plot's points, the report, a row's contributions, and recall.

import { modelPath, parse } from "./api.js";
import { contributionsRequest, pointsRequest, recallRequest, reportRequest } from "./requests.js";
import { amend, state, update } from "./state.js";
import { attempt, cancel, pause } from "./tasks.js";
import { counted } from "./text.js";

const SETTLE_SECONDS = 0.6; // each of these requests sends the table again, so it waits for the keys to rest

/** The service passes over a colour or a component that is no longer there, and says what it used. */
export const fetchPoints = (shown, step) =>
  step(`Scoring ${shown.table.name}`, pointsRequest(shown, shown.model.id, state.view), parse);

/** The view, as far as these points can be shown in it. */
function viewOf(points, { color_by, x_component, y_component }) {
  const axes = [x_component, y_component];
  const hasAxes = axes.every((number) => number in points.scores);
  return {
    color_by: points.columns.includes(color_by) ? color_by : "",
    x_component: hasAxes ? x_component : "",
    y_component: hasAxes ? y_component : "",
  };
}

export const holds = ({ scores, cells }, { color_by, x_component, y_component }) =>
  (!color_by || Object.hasOwn(cells, color_by)) && (!x_component || (x_component in scores && y_component in scores));

export function drawPictures(delay = 0) {
  return attempt("pictures", { title: "The plots were not drawn", again: () => drawPictures() }, async (step) => {
    const { table, model, points, regression } = state.shown;
    if (table && !(points && holds(points, state.view))) {
      await step(`Scoring ${table.name}`, pause(delay / 2));
      amend("shown", { points: await fetchPoints(state.shown, step) });
    }
    if (table) update({ view: viewOf(state.shown.points, state.view) });
    const drawing = `Drawing the report on ${table?.name ?? "the model"}`;
    await step(drawing, pause(delay));
    if (model.target_column && !regression) {
      amend("shown", { regression: await step(drawing, { path: `${modelPath(model.id)}/regression` }, parse) });
    }
    const { view } = state;
    const report = await step(drawing, reportRequest(state.shown, model.id, view), ({ body }) => body.text());
    amend("shown", { report, reportView: view });
    update({ status: `The report is ready, with ${counted(model.n_components, "component")}.` });
  });
}

/** The plot changes at once, and the report follows. */
export function changeView(changes) {
  update({ view: { ...state.view, ...changes }, hiddenGroups: "color_by" in changes ? [] : state.hiddenGroups });
  if (!state.tasks.analysis) drawPictures(SETTLE_SECONDS);
}

/** `number` is the row's in the table, or null for none. */
export function chooseRow(number) {
  if (number === state.chosenRow?.number) return;
  const { shown } = state;
  cancel("row");
  update({ chosenRow: number && { number } });
  if (!(number in shown.points.flagged)) return;
  attempt("row", { title: `The contributions of row ${number} were not drawn` }, async (step) => {
    const drawing = `Drawing the contributions of row ${number}`;
    await step(drawing, pause(SETTLE_SECONDS / 2));
    const svg = await step(drawing, contributionsRequest(shown, shown.model.id, number), ({ body }) => body.text());
    amend("chosenRow", { picture: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  });
}

export const measureRecall = () =>
  attempt("recall", { title: "Recall was not measured", again: measureRecall }, async (step) => {
    const { shown } = state;
    amend("shown", { recall: await step("Measuring recall", recallRequest(shown, shown.model.id), parse) });
  });
