// The model on show: its figures, its warnings and its downloads.

import { analyseTable, saveReport, saveScores, scoreTable, undoChanges } from "../analysis.js";
import { nameOf } from "../catalog.js";
import { button, buttonRow, chooseFile, h, hint } from "../dom.js";
import { fieldOf, LISTED_NAMES, wordsFor } from "../fields.js";
import { derivable, differences, downloadOptions, offered, settingsOf } from "../settings.js";
import { update } from "../state.js";
import { listing, number, percent } from "../text.js";
import { field, group } from "./controls.js";
import { identity } from "./lists.js";
import { refusalCard, remedyButtons } from "./messages.js";

export function resultCard(state) {
  const { model, table, stored, report } = state.shown;
  const facts = {
    [stored ? "Rows fitted" : "Rows"]: number(model.n_samples),
    Columns: number(model.n_features),
    Components: number(model.n_components),
    "Variance kept": percent(model.retained_variance_ratio),
  };
  const fact = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  const name = stored && table ? `${table.name}, scored by ${nameOf(model)}` : nameOf(model);
  return h("section", { id: "result", class: "card", "aria-labelledby": "result-name" },
    h("div", {},
      h("h2", { id: "result-name", tabindex: -1 }, name),
      identity(state, model, "result"),
    ),
    refusalCard(state, "catalog", "result"),
    unappliedNote(state),
    h("dl", { id: "facts" }, Object.entries(facts).map(fact)),
    stored && fixedOptions(model),
    model.warnings.length > 0 && warnings(state.shown),
    h("p", { class: "buttons" },
      table && button("Download scores", saveScores, { key: "scores", class: "primary" }),
      report && button("Download report", saveReport, { key: "report" }),
      button(table ? "Score another table" : "Score a table with this model", () => chooseFile(scoreTable)),
    ),
    table
      ? group(state, "download", "Download options", () =>
          downloadOptions().map((name) => field(name, state.download, (download) => update({ download }))),
        )
      : hint("A model does not keep its table. Score one to plot its rows and download their scores."),
  );
}

const isSuspicion = ({ code }) => /^(suspect|dominant)_/.test(code);

function warnings(shown) {
  const { model, stored, settings } = shown;
  // A warning is about the rows that were fitted, which a stored model no longer has.
  const names = stored ? derivable(stored) : offered(shown);
  const held = { ...settingsOf(model, names), ...settings };
  const gravestFirst = model.warnings.toSorted((one, other) => isSuspicion(other) - isSuspicion(one));
  return h("ul", { id: "warnings", "aria-label": "Warnings" },
    gravestFirst.map((warning) => h("li", {}, h("p", {}, warning.cause), remedyButtons(warning, names, held))),
    stored && h("li", { class: "hint" }, "From when the model was fitted. To read its table another way, drop it again."),
  );
}

function unappliedNote({ draft, shown, tasks }) {
  const changed = differences(draft.settings, shown.settings).map(fieldOf);
  const labels = new Set(changed.map(({ role, label }) => (role ? "Columns" : label)));
  if (changed.some(({ name }) => name === "n_components")) labels.delete(fieldOf("selection").label);
  if (!labels.size || tasks.analysis) return null;
  return h("div", { id: "unapplied", class: "note" },
    h("p", {},
      h("strong", {}, "Not applied: "),
      listing.format([...labels].map((label) => `“${label}”`)),
      ". These figures, the report and the downloads are for the earlier settings.",
    ),
    buttonRow([h("button", { form: "settings" }, "Apply now"), button("Undo the changes", undoChanges)]),
  );
}

/** The options that a stored model was fitted with, and that its settings cannot show. */
function fixedOptions(model) {
  const settings = settingsOf(model, LISTED_NAMES.filter((name) => fieldOf(name).needsRows));
  const captions = differences({ solver: ["exact"], ...settings }, { solver: ["exact"] })
    .map(fieldOf)
    .map((one) => `${one.label}: ${settings[one.name].map((value) => wordsFor(one, value)).join(", ")}`);
  if (model.limits) captions.push(`Alarms calibrated to ${percent(model.limits.false_alarm_rate)} of normal rows`);
  return captions.length > 0 && hint(captions.join(" · "));
}

export function passedOverNote({ passedOver, draft }) {
  if (!passedOver.length) return null;
  const names = listing.format(passedOver.map(({ name }) => name));
  const instead = (file) => analyseTable(file, [draft.table, ...passedOver.filter((other) => other !== file)]);
  return h("div", { id: "passed-over", class: "note" },
    h("p", {}, `One table is analysed at a time, so this leaves out ${names}.`),
    buttonRow(passedOver.map((file) => !file.isFolder && button(`Analyse ${file.name} instead`, () => instead(file)))),
  );
}
