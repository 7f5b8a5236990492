// Refusals and warnings each with its remedies as buttons.

import { replaceFiles, takeRemedy } from "../analysis.js";
import { button, buttonRow, chooseFile, h } from "../dom.js";
import { mendDownload } from "../downloads.js";
import { canTake, downloadOptions, offered } from "../settings.js";
import { dismiss } from "../tasks.js";

const MAY_PASS = [0, 408, 502, 503, 504]; // statuses that may be different next time; 0 is no answer
const PLAIN_WORDS = {
  unauthenticated: "This service needs a valid API key. Enter yours at the top of the page.",
  read_only_key: "Your key is read-only. Enter a full key at the top of the page.",
  model_not_found: "There is no such model. It may have been deleted, or have expired.",
  alias_not_found: "There is no such alias. It may have been removed.",
  model_in_use: "An alias still names it. Remove the alias first.",
};
const ALIAS_MOVED = "Someone else has just changed that alias. See where it is now, and then try again.";

/** The remedies that can be taken, as buttons. `names` are the options that can be set, and `settings` hold already. */
export const remedyButtons = ({ remedies }, names, settings, take = takeRemedy) =>
  buttonRow(
    remedies
      .filter((remedy) => canTake(remedy, names, settings))
      .map((remedy) => button(remedy.description, () => take(remedy), { "data-query": remedy.query })),
  );

/** A lane's refusal, if it has one about this model or job. Its places are left out if the preview marks them. */
export function refusalCard({ refusals, draft, download }, lane, about, { showsPlaces = true } = {}) {
  if (!refusals[lane] || refusals[lane].about !== about) return null;
  const { title, problem, again } = refusals[lane];
  const names = draft && lane !== "catalog" ? offered(draft) : [];
  const mend = (remedy) => mendDownload(remedy, again);
  const remedies =
    lane === "download"
      ? remedyButtons(problem, [...names, ...downloadOptions()], { ...draft.settings, ...download }, mend)
      : remedyButtons(problem, names, draft?.settings ?? {});
  const caption = problem.code === "deleted" ? "Fit it again" : "Try again";
  const retry =
    problem.code === "stale_file"
      ? button("Choose it again", () => chooseFile((file) => replaceFiles({ [problem.part]: file })))
      : again && MAY_PASS.includes(problem.status) && button(caption, again);
  const isMild = ["stopped", "deleted"].includes(problem.code);
  return h("div", { id: `${lane}-refusal`, class: isMild ? "note" : "problem", role: "alert", tabindex: -1 },
    h("strong", {}, title),
    problemText(problem),
    showsPlaces && problem.places.length > 0 && placesTable(problem.places),
    remedies,
    buttonRow([retry, (lane !== "analysis" || !again) && button("Dismiss", () => dismiss(lane))]),
  );
}

export const problemText = ({ status, code, message }) =>
  h("p", {}, status === 412 ? ALIAS_MOVED : (PLAIN_WORDS[code] ?? message));

function placesTable(places) {
  const names = ["file", "row", "line", "column", "value"].filter((name) => places.some((at) => at[name] != null));
  const row = (tag, cells) => h("tr", {}, cells.map((cell) => h(tag, {}, String(cell ?? ""))));
  return h("div", { class: "places", tabindex: 0, role: "region", "aria-label": "Places in the table" },
    h("table", {},
      h("thead", {}, row("th", names)),
      h("tbody", {}, places.map((at) => row("td", names.map((name) => at[name])))),
    ),
  );
}
