// Saving the report, and the scores, predictions or recommendations of the table on show.

import { applySettings, checkShown } from "./analysis.js";
import { save } from "./dom.js";
import { downloadRequest, fileName } from "./requests.js";
import { changesOf, downloadOptions, given, withChanges } from "./settings.js";
import { state, update } from "./state.js";
import { attempt } from "./tasks.js";

const BINARY_FORMATS = {
  npy: "npy",
  parquet: "parquet",
  pq: "parquet",
  arrow: "arrow",
  arrows: "arrow",
  feather: "arrow",
};
const NO_LABELS = {
  cause: "A .npy file holds only numbers, so it has no names or labels. Its rows are in the table's order.",
  remedies: [{ description: "Download as Parquet, with them", query: "format=parquet" }],
};

/** Text would make the scores of embeddings larger than their source, and so would more bits than they came in. */
export function downloadSettings({ shown, download }) {
  if (!shown?.table) return { format: ["csv"], ...download };
  const { model, table } = shown;
  const source = BINARY_FORMATS[table.name.toLowerCase().match(/\.(\w+)(\.gz)?$/)?.[1]];
  const isBareMatrix = source === "npy" && model.n_features >= 64;
  if (!isBareMatrix && !holdsEmbeddings(shown)) return { format: ["csv"], ...download };
  const format = download.format ?? [source ?? "parquet"];
  const cellBytes =
    source === "npy" ? Math.round(table.size / (shown.points?.total || model.n_samples) / model.n_features) : 4;
  const isHalf = cellBytes === 2 && holdsEmbeddings(shown) && format[0] === "npy";
  return { format, dtype: [isHalf ? "float16" : cellBytes < 8 ? "float32" : ""], ...download };
}

export const holdsEmbeddings = ({ model, settings }) =>
  Boolean(model.vector_column) ||
  model.warnings.some(({ code }) => code === "centered_vectors") ||
  (!model.center && model.n_features >= 64 && !given(settings, "pivot_index").length);

/** `kind` is scores, predictions or recommendations. */
export async function download(kind) {
  const { shown } = state;
  const request = downloadRequest(shown, shown.model.id, kind, downloadSettings(state));
  const again = () => download(kind);
  update({ downloaded: null });
  const problem = await attempt("download", { title: `${request.saveAs} was not made`, again }, async (step) => {
    const response = await step(`Scoring ${shown.table.name}`, request);
    const name = request.saveAs;
    save(response.body, name);
    update({ status: `Downloaded ${name}.`, downloaded: { name, warnings: warningsOf(response, name, shown), again } });
  });
  if (problem?.status === 404) checkShown();
}

/** The headers may hold only the codes. The plot read the same table, so its warnings have the words. */
function warningsOf({ codes, warnings }, name, { model, points }) {
  const worded = (code) => {
    const found = points?.warnings.filter((warning) => warning.code === code);
    return found?.length ? found : { cause: `The service warned: ${code.replaceAll("_", " ")}.`, remedies: [] };
  };
  const dropsLabels = name.endsWith(".npy") && (points?.labels ?? model.label_columns).length > 0;
  return [...(warnings ?? codes.flatMap(worded)), ...(dropsLabels ? [NO_LABELS] : [])];
}

/** Take a remedy for a download. One that changes how the table is read changes the analysis too. */
export function mendDownload(remedy, again) {
  const { own = [], others } = Object.groupBy(changesOf(remedy), ({ name }) =>
    downloadOptions().includes(name) ? "own" : "others",
  );
  update({ download: withChanges(state.download, own) });
  if (others) applySettings(withChanges(state.draft.settings, others));
  else again();
}

export const saveReport = () =>
  save(new Blob([state.shown.report], { type: "text/html" }), fileName(state.shown, "report.html"));
