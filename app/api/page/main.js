// Connects the page's controls to what they do.

import { say } from "./activity.js";
import * as analysis from "./analysis.js";
import { send } from "./api.js";
import { byId } from "./dom.js";
import { jobs } from "./jobs.js";
import { models } from "./models.js";

function pickFile(button, input, use) {
  button.onclick = () => input.click();
  input.onchange = () => {
    if (input.files.length) use(input.files[0]);
    input.value = ""; // so that the same file, once corrected, can be chosen again
  };
}

function onSubmit(form, action) {
  form.onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

function refreshLists() {
  models.refresh();
  jobs.refresh();
}

function followLink() {
  const id = new URLSearchParams(location.hash.slice(1)).get("model");
  if (id) analysis.openModel(id);
}

pickFile(byId("choose"), byId("file"), analysis.analyseTable);
pickFile(byId("add-rows"), byId("rows"), analysis.scoreTable);
byId("example").onclick = () =>
  send({ path: "page/wine.csv" }).then(
    (wine) => analysis.analyseTable(new File([wine], "wine.csv", { type: "text/csv" })),
    (problem) => say(problem.message),
  );
byId("save-scores").onclick = analysis.saveScores;
byId("save-report").onclick = analysis.saveReport;
onSubmit(byId("settings"), analysis.applySettings);
onSubmit(byId("key-form"), () => {
  refreshLists();
  analysis.resume();
});

// The whole window takes a drop: a near miss would otherwise leave the page for the file.
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop" && event.dataTransfer.files.length) analysis.analyseTable(event.dataTransfer.files[0]);
  });
}

addEventListener("hashchange", followLink);
// A link to the model that the address already names changes no hash.
addEventListener("click", ({ target }) => target.href === location.href && followLink());
// Jobs start elsewhere, so look again when the person comes back.
document.addEventListener("visibilitychange", () => document.hidden || jobs.refresh());
refreshLists();
followLink();
