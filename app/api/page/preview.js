// The table's first rows, as the service reads them.

import { Problem, read } from "./api.js";
import { isRole, isSame, previewRequest } from "./requests.js";
import { ANALYSE } from "./roles.js";
import { given } from "./settings.js";
import { state, update } from "./state.js";

/** Bring the preview in step with a draft. If the table cannot be read so, the fit's refusal says why. */
export async function loadPreview(draft) {
  const request = previewRequest(draft);
  if (isSame(request, state.preview?.request)) return;
  const earlier = state.preview?.request.table === draft.table ? state.preview : null;
  const found = await read(request).catch((problem) => {
    if (!(problem instanceof Problem)) throw problem;
    return earlier && { columns: [], rows: [], sheets: earlier.sheets, sheet: given(draft.settings, "sheet")[0] };
  });
  if (!found || !state.draft?.table || !isSame(request, previewRequest(state.draft))) return;
  const isPivoted = request.options.some(([name]) => name.startsWith("pivot_"));
  const unpivoted = isPivoted ? (earlier?.unpivoted ?? []) : found.columns.map(({ name }) => name);
  update({ preview: { ...found, request, unpivoted } });
}

/** The draft's settings, less the roles of columns that are gone because the table is now read in another way. */
export async function settingsThatStillApply(draft) {
  const { settings } = draft;
  const before = state.preview;
  const roles = Object.keys(settings).filter((name) => isRole(settings, name) && given(settings, name).length);
  if (!roles.length || !before?.columns.length) return settings;
  await loadPreview(draft);
  const names = new Set(state.preview?.columns.map(({ name }) => name));
  const isAlike = names.size === before.columns.length && before.columns.every(({ name }) => names.has(name));
  if (isAlike || !names.size) return settings;
  // A list of the columns to analyse would leave out those that are new.
  const kept = roles.map((role) => [role, role === ANALYSE ? [] : settings[role].filter((name) => names.has(name))]);
  return { ...settings, ...Object.fromEntries(kept) };
}
