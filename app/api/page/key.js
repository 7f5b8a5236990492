// The API key. It is kept in memory alone.

import { modelPath, send } from "./api.js";
import { refreshAll } from "./catalog.js";
import { state, update } from "./state.js";
import { dismiss, needsKey } from "./tasks.js";

// Only a full key may export, and no model can be called "import", so this tells the keys apart and does nothing.
const PROBE = { path: `${modelPath("import")}/export` };
const ACCESS_BY_STATUS = { 401: "wrong", 403: "read", 404: "full" };

export async function useKey(key) {
  update({ key, access: key ? "checking" : "needed" });
  if (key) {
    const problem = await send(PROBE).catch((refusal) => refusal);
    if (state.key !== key) return;
    const access = ACCESS_BY_STATUS[problem.status];
    update(access ? { access } : { access: "needed", status: `The key was not checked. ${problem.message}` });
  }
  refreshAll();
  if (!["read", "full"].includes(state.access)) return;
  for (const [lane, refusal] of Object.entries(state.refusals)) {
    if (refusal && needsKey(refusal.problem)) refusal.again ? refusal.again() : dismiss(lane);
  }
}
