// The whole screen, as a function of the state.

import { analyseExample, analyseTable } from "../analysis.js";
import { button, byId, chooseFile, h, hint, instead, render } from "../dom.js";
import { useKey } from "../key.js";
import { explorerCard } from "./explorer.js";
import { footer } from "./footer.js";
import { jobList, modelList, showsModels } from "./lists.js";
import { refusalCard } from "./messages.js";
import { offersCard } from "./offers.js";
import { tableSection } from "./preview.js";
import { drawReport } from "./report.js";
import { passedOverNote, resultCard } from "./result.js";
import { settingsForm } from "./settings.js";

const KEY_NOTES = {
  needed: "This service needs an API key.",
  checking: "Checking the key…",
  wrong: "That key was not accepted.",
  withdrawn: "The service no longer accepts that key. Enter another.",
  read: "Read-only key: it can open models and score tables, but not fit or change any.",
  full: "Key accepted, with full access.",
};

export function draw(state) {
  const isWorking = Boolean(state.draft || state.refusals.analysis);
  render(
    byId("screen"),
    header(state),
    h("main", {}, start(state, isWorking), isWorking && workspace(state), jobList(state), modelList(state)),
    footer(state),
  );
}

const goToModels = instead(() => byId("models-title").focus()); // the address is for the model on show

const header = (state) =>
  h("header", {},
    h("span", { class: "brand" }, h("img", { src: "page/icon.svg", alt: "", width: 24, height: 24 }), "pca-service"),
    h("nav", { "aria-label": "Site" },
      showsModels(state) && h("a", { key: "models", href: "#models", onclick: goToModels }, "Stored models"),
      h("a", { href: "docs" }, "API docs"),
    ),
    state.access !== "open" &&
      h("form", { id: "key-form", onsubmit: instead(() => useKey(byId("key").value.trim())) },
        h("label", { for: "key" }, "API key"),
        h("input", { id: "key", type: "password", autocomplete: "off", "aria-describedby": "key-note" }),
        h("button", {}, "Use key"),
        h("p", { id: "key-note", class: `hint ${state.access}`, "aria-live": "polite" }, KEY_NOTES[state.access]),
      ),
  );

const start = ({ dragging }, isWorking) =>
  h("section", { id: "start", class: isWorking && "compact", "aria-labelledby": "title" },
    h("div", {},
      h("h1", { id: "title" }, "See what varies in your table"),
      h("p", {},
        "Principal component analysis tells you which columns move together, how few dimensions hold most of the ",
        "variation, and which rows are odd.",
      ),
    ),
    h("div", { id: "drop", class: dragging && "dragging" },
      h("p", { class: "invitation" }, "Drop a table here"),
      h("p", { class: "buttons" },
        button("Choose a file", () => chooseFile(analyseTable), { class: "primary" }),
        button("Try the wine example", analyseExample),
      ),
      hint("CSV, Excel, JSON, Parquet, Arrow, NumPy or a sparse matrix, plain or gzipped"),
    ),
  );

/** A refusal comes first, with the cells that it is about. Otherwise the result does. */
function workspace(state) {
  const { shown, refusals } = state;
  const [table, offers] = [tableSection(state), offersCard(state)];
  const result = shown && [resultCard(state), refusalCard(state, "pictures"), explorerCard(state)];
  const cards = refusals.analysis ? [table, offers, result] : [result, offers, table];
  const mount = (host) => drawReport(host, shown);
  return h("div", { id: "workspace" },
    h("div", { class: "outcome" }, passedOverNote(state), cards),
    settingsForm(state),
    shown?.report && h("section", { id: "report", class: "card", "aria-label": "Report", mount }),
  );
}
