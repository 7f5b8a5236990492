// The table's first rows as they were read, under each column's role, and beside a refusal that is about them.

import { applySettings, changeSettings } from "../analysis.js";
import { button, buttonRow, h, hint } from "../dom.js";
import { remembering } from "../remembering.js";
import { isRole } from "../requests.js";
import { automaticRoles, LEAVE_OUT, ROLES, rolesOf, withRole } from "../roles.js";
import { withValue } from "../settings.js";
import { update } from "../state.js";
import { counted, includes, number } from "../text.js";
import { select } from "./controls.js";
import { refusalCard } from "./messages.js";

const MOST_COLUMNS = 40;
const ROLES_OF_MANY = ["feature_columns", "label_columns", "categorical_columns", LEAVE_OUT];

const automaticOf = remembering(automaticRoles);
const [draftRoles, shownRoles] = [remembering(rolesOf), remembering(rolesOf)];

export function tableSection(state) {
  const { preview, refusals } = state;
  const hasCells = preview?.columns.length > 0;
  return (hasCells || refusals.analysis) &&
    h("div", { id: "table" },
      refusalCard(state, "analysis", undefined, { showsPlaces: !hasCells || !placesOf(state).length }),
      refusals.analysis && sheetButtons(state),
      hasCells && previewCard(state),
    );
}

export function sheetButtons({ preview, draft }) {
  const choose = (name) => applySettings(withValue(draft.settings, "sheet", name));
  const sheet = (name) =>
    button(name, () => choose(name), { key: name, "aria-pressed": String(name === preview.sheet) });
  return preview?.sheets?.length > 1 &&
    h("div", { id: "sheets", class: "buttons", role: "group", "aria-label": "Sheets" },
      h("span", { class: "hint" }, "Sheet"),
      preview.sheets.map(sheet),
    );
}

/** The refusal's places, if each is a row or a cell that the preview can show. */
function placesOf({ refusals, preview }) {
  const places = refusals.analysis?.problem.places ?? [];
  const isShowable = ({ row, column }) => row && (!column || preview.columns.some(({ name }) => name === column));
  return places.every(isShowable) ? places : [];
}

function previewCard(state) {
  const { preview, draft, shown, refusals, columnSearch } = state;
  const blamed = new Set(refusals.analysis?.problem.columns);
  const automatic = automaticOf(preview);
  const roles = draftRoles(draft.settings, automatic);
  const applied = shown ? shownRoles(shown.settings, automatic) : automatic;
  const all = preview.columns.map(({ name }, index) => ({ name, index }));
  const found = all.filter(({ name }) => includes(name, columnSearch));
  const columns = mostTelling(found, ({ name }) => (blamed.has(name) ? 2 : roles.get(name) !== "feature_columns"));
  const choices = new Map([...ROLES].filter(([role]) => role !== LEAVE_OUT || isRole(draft.settings, role)));
  const give = (names, role) => changeSettings(withRole(draft.settings, automatic, names, role));

  const roleCell = ({ name }) =>
    h("td", { key: name, class: roles.get(name) !== applied.get(name) && "changed" },
      select(choices, roles.get(name), (role) => give([name], role), { "aria-label": `Role of ${name}` }),
    );
  const nameCell = ({ name }) =>
    h("th", { key: name, scope: "col", title: name, class: blamed.has(name) && "bad" }, name);
  const isChanged = !draft.stored && [...roles].some(([name, role]) => role !== applied.get(name));

  return h("section", { id: "preview", class: "card", "aria-labelledby": "preview-title" },
    h("div", { class: "heading" },
      h("h2", { id: "preview-title" }, "The table, as it was read"),
      preview.columns.length > 8 &&
        h("div", { class: "buttons" },
          columnFinder(columnSearch),
          !draft.stored && columnSearch.trim() &&
            roleOfMany(choices, (role) => give(found.map(({ name }) => name), role)),
        ),
    ),
    h("div", { class: "cells", tabindex: 0, role: "region", "aria-label": "The first rows", mount: revealFault },
      h("table", {},
        h("thead", {},
          !draft.stored && h("tr", {}, h("th", { scope: "row" }, "Role"), columns.map(roleCell)),
          h("tr", {}, h("th", { scope: "col" }, "Row"), columns.map(nameCell)),
        ),
        h("tbody", {}, bodyRows(preview.rows, columns, placesOf(state), roles)),
      ),
    ),
    found.length > columns.length &&
      hint(`${number(columns.length)} of ${counted(found.length, "column")} are shown. Search to find the others.`),
    isChanged && buttonRow([h("button", { form: "settings", class: "primary" }, "Apply the roles")]),
  );
}

function roleOfMany(choices, give) {
  const possible = [...choices].filter(([role]) => ROLES_OF_MANY.includes(role));
  const label = { "aria-label": "Role of the columns found" };
  return select(new Map([["", "Set all of these to…"], ...possible]), "", give, label);
}

export const columnFinder = (value) =>
  h("input", {
    id: "column-search",
    type: "search",
    "aria-label": "Find a column",
    placeholder: "Find a column",
    value,
    oninput: ({ target }) => update({ columnSearch: target.value }),
  });

/** As many as can be shown, in the table's order. */
const mostTelling = (columns, interest) =>
  columns
    .toSorted((one, other) => interest(other) - interest(one))
    .slice(0, MOST_COLUMNS)
    .sort((one, other) => one.index - other.index);

/** A place past the first rows gets a row of its own, which holds only the refused cell. */
function bodyRows(rows, columns, places, roles) {
  const later = places.map(({ row }) => row).filter((row) => row > rows.length);
  return [...new Set([...rows.map((_, index) => index + 1), ...later])].map((row) => {
    const here = places.filter((place) => place.row === row);
    const cell = ({ name, index }) => {
      const place = here.find(({ column }) => column === name);
      const text = rows[row - 1] ? rows[row - 1][index] : place ? place.value : "⋯";
      const kind = place ? "bad" : roles.get(name) === LEAVE_OUT && "left-out";
      const content = place ? h("mark", {}, text || "empty") : text;
      return h("td", { key: name, class: kind, title: text?.length > 20 && text }, content);
    };
    const line = here[0]?.line && h("span", { class: "hint" }, ` (line ${number(here[0].line)})`);
    const heading = h("th", { scope: "row", class: here.length > 0 && "bad" }, number(row), line);
    return h("tr", { key: row }, heading, columns.map(cell));
  });
}

const scrollTo = remembering((region, fault) => {
  const [inner, outer] = [fault, region].map((element) => element?.getBoundingClientRect());
  if (fault) region.scrollBy(inner.left - outer.left - outer.width / 2, inner.top - outer.top - outer.height / 2);
});

/** Once for each fault, when the table has been laid out. */
function revealFault(region) {
  queueMicrotask(() => scrollTo(region, region.querySelector("td.bad") ?? region.querySelector(".bad")));
}
