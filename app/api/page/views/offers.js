// What else can be done with this table: each use is offered where the table suggests it.

import { applySettings, replaceFiles, takeRemedy } from "../analysis.js";
import { button, buttonRow, chooseFile, h, hint } from "../dom.js";
import { holdsEmbeddings } from "../downloads.js";
import { measureRecall } from "../pictures.js";
import { remembering } from "../remembering.js";
import { automaticRoles, withRole } from "../roles.js";
import { offered } from "../settings.js";
import { lacksGroups, likelyTargets, suggestionsFor, survey } from "../suggestions.js";
import { counted, percent } from "../text.js";
import { refusalCard, remedyButtons } from "./messages.js";

const surveyOf = remembering(survey);
const suggested = remembering(suggestionsFor);
const targetsOf = remembering(likelyTargets);

export function offersCard(state) {
  const { draft, shown, preview } = state;
  if (!draft || (draft.table && !preview)) return null;
  const table = preview && surveyOf(preview);
  const { settings, model } = shown ?? draft;
  const suggestions = suggested(table, settings, model).map(({ key, text, remedies }) => {
    const buttons = remedyButtons({ remedies }, offered(draft), settings);
    return buttons && offer(key, text, buttons);
  });
  const more = table && shown?.table ? [targetOffer(state, table), samplesOffer(state, table), recallOffer(state)] : [];
  const offers = [...suggestions, ...more].filter(Boolean);
  return offers.length > 0 &&
    h("section", { id: "offers", class: "card", "aria-labelledby": "offers-title" },
      h("h2", { id: "offers-title" }, "What to try next"),
      h("ul", {}, offers),
    );
}

const offer = (key, text, ...controls) => h("li", { key, id: `offer-${key}` }, h("p", {}, text), controls);

function targetOffer({ draft, shown, preview }, table) {
  const names = draft.stored || shown.model.target_column || !shown.points ? [] : targetsOf(table, shown.points);
  const predict = (name) =>
    applySettings(withRole(draft.settings, automaticRoles(preview), [name], "target_column"));
  return names.length > 0 &&
    offer("target", "The components can predict a column, here and in later tables.",
      buttonRow(names.map((name) => button(`Predict “${name}”`, () => predict(name), { key: name }))),
    );
}

const samplesOffer = ({ draft }, table) =>
  !draft.samples && lacksGroups(table) &&
  offer("samples", "A sample sheet adds groups to colour by. Its first column holds these rows' names, in any order.",
    buttonRow([button("Add a sample sheet", () => chooseFile((samples) => replaceFiles({ samples })))]),
  );

function recallOffer(state) {
  const { model, recall, stored } = state.shown;
  if (!holdsEmbeddings(state.shown)) return null;
  const keep = (count) =>
    button(`Keep ${count}`, () => takeRemedy({ query: `n_components=${count}` }), { class: "link" });
  const row = (count, index) =>
    h("tr", {},
      h("th", { scope: "row" }, counted(count, "component")),
      h("td", {}, percent(recall.recall[index])),
      h("td", {}, count === model.n_components ? hint("kept now") : !stored && keep(count)),
    );
  return offer("recall",
    "Recall is the share of each vector's 10 nearest neighbours that a search of its scores still finds.",
    recall
      ? h("table", { "aria-label": "Recall" }, h("tbody", {}, recall.n_components.map(row)))
      : buttonRow([button("Measure recall", measureRecall)]),
    refusalCard(state, "recall"),
  );
}
