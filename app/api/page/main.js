// Connects the window's events to the actions, and the state to the screen.

import { analyseTable, checkShown, followAddress, refuseFolder } from "./analysis.js";
import { isActive, noteDeleted, refreshAll, refreshJobs, refreshModels } from "./catalog.js";
import { state, subscribe, update } from "./state.js";
import { draw } from "./views/screen.js";

const POLL_SECONDS = { activeJobs: 1, jobs: 3, models: 15 };

function takeDrop({ items }) {
  const dropped = [...items].filter(({ kind }) => kind === "file");
  const folders = dropped.filter((item) => item.webkitGetAsEntry()?.isDirectory);
  const [table, ...others] = dropped.filter((item) => !folders.includes(item)).map((item) => item.getAsFile());
  const names = folders.map((item) => item.getAsFile().name);
  if (table) analyseTable(table, [...others, ...names.map((name) => ({ name, isFolder: true }))]);
  else if (names.length) refuseFolder(names[0]);
}

// The whole window takes a drop: a near miss would otherwise leave the page for the file.
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    update({ dragging: type === "dragover" });
    if (type === "drop") takeDrop(event.dataTransfer);
  });
}

async function lookAtModels() {
  if (!state.search) await refreshModels(); // a search may read the whole store
  await Promise.all([checkShown(), noteDeleted()]);
}

const mayLook = () => !document.hidden && ["open", "read", "full"].includes(state.access);

/** Jobs and models come and go elsewhere too. Each look waits for the last, however slow the service is. */
function poll(look, seconds) {
  setTimeout(async () => {
    if (mayLook()) await look();
    poll(look, seconds);
  }, 1000 * seconds());
}

subscribe(draw);
addEventListener("popstate", followAddress);
document.addEventListener("visibilitychange", () => mayLook() && lookAtModels());
followAddress();
await refreshAll();
poll(refreshJobs, () => POLL_SECONDS[state.jobs.items.some(isActive) ? "activeJobs" : "jobs"]);
poll(lookAtModels, () => POLL_SECONDS.models);
