import { Problem } from "./api.js";
import { element } from "./dom.js";

const NEEDS_KEY = "This service needs a valid API key. Enter yours at the top of the page.";

/** A refusal: its cause, the places in the table, and whatever follows. Any other error is a bug, and is thrown on. */
export function problemCard(title, problem, ...more) {
  if (!(problem instanceof Problem)) throw problem;
  return element(
    "div",
    { className: "problem" },
    element("strong", {}, title),
    element("p", {}, problem.status === 401 ? NEEDS_KEY : problem.message),
    problem.places.length && placesTable(problem.places),
    ...more,
  );
}

function placesTable(places) {
  const names = ["file", "row", "line", "column", "value"].filter((name) => places.some((at) => at[name] != null));
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, String(cell ?? ""))));
  const table = element(
    "table",
    {},
    element("thead", {}, row("th", names)),
    element("tbody", {}, ...places.map((at) => row("td", names.map((name) => at[name])))),
  );
  return element("div", { className: "places", tabIndex: 0, role: "region", ariaLabel: "Places in the table" }, table);
}
