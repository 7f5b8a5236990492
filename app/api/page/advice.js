// The service's messages are written for programmers: "Send missing=drop or missing=mean." Here their options are
// found, so that they can be shown in the page's own words, and each `option=value` can be a button.

import { fieldOf, wordsFor } from "./fields.js";
import { schemaOf } from "./schema.js";
import { capitalised } from "./text.js";

// Text in quotes is the user's own, and is never taken for an option.
const QUOTED = /(?<!\w)'.*?'(?=[.,;:)]?(?:\s|$))/;
const WORD = new RegExp(String.raw`${QUOTED.source}|\b([a-z]\w*)(=?)`, "gs");
const VALUE = /^\S+?(?=[.,;)]?(?:\s|$))/;
// A column's name or a cell may hold spaces and stops, so a message that gives one ends with it.
const USERS_VALUE = /^.+?(?=,? (?:and|or) [a-z_]+=|\.$)/s;
const SEND = /\b([Ss])end (?:its |the right )?(a smaller )?$/;
const JOINED = /^(,| and| or|, and|, or) $/;

/** The message as strings and {name, value} mentions of options, in turn. Only some mentions have a value. */
export function partsOf(message) {
  const parts = [];
  let end = 0;
  for (const { 0: word, 1: name, 2: equals, index } of message.matchAll(WORD)) {
    if (!name || index < end || !schemaOf(name)) continue;
    const [before, after] = [message.slice(end, index), message.slice(index + word.length)];
    const isToSend = SEND.test(before) || (end > 0 && JOINED.test(before));
    // Some options are common words too, as "header" is. Those count only where the message says to send them.
    if (!(isToSend || equals || name.includes("_"))) continue;
    const value = equals ? after.match(isToSend && takesUsersText(name) ? USERS_VALUE : VALUE)?.[0] : undefined;
    const verb = value ? "choose" : "use";
    const worded = before.replace(SEND, (_, s, rest = "") => `${s === "S" ? capitalised(verb) : verb} ${rest}`);
    parts.push(fieldOf(name).role ? worded.replace(/\bthe $/, "") : worded, { name, value });
    end = index + word.length + (value?.length ?? 0);
  }
  return [...parts, message.slice(end)];
}

const takesUsersText = (name) => fieldOf(name).role || ["na_values", "sheet"].includes(name);

export function captionOf({ name, value }) {
  const field = fieldOf(name);
  if (!value) return field.role ? `the column role “${field.label}”` : field.label;
  return field.remedy?.(value, wordsFor(field, value)) ?? `${field.label}: ${wordsFor(field, value)}`;
}

/** Without a last sentence that only lists values to send, for when buttons offer them. */
export function withoutLastAdvice(parts) {
  const start = parts.findLastIndex((part, index) => !part.name && !JOINED.test(part) && index < parts.length - 1);
  const listsValues = parts.at(-1) === "." && parts.slice(start).every((part) => !part.name || part.value);
  return listsValues && parts[start]?.endsWith(" Choose ")
    ? [...parts.slice(0, start), parts[start].replace(/ Choose $/, "")]
    : parts;
}

/** What a refusal or a warning suggests. Each remedy is {caption, changes}, a list of {name, value}. */
export function remediesFor({ code, message, places = [] }) {
  const parts = partsOf(message);
  const named = [];
  parts.forEach((part, index) => {
    if (!part.value || part.value.endsWith("…")) return; // a name that was cut short would not be found
    if (parts[index - 1] === " and " && named.length && named.at(-1).at(-1) === parts[index - 2])
      named.at(-1).push(part);
    else named.push([part]);
  });
  const all = [...named.map((changes) => remedy(changes)), ...usualRemedies(code, message, places[0] ?? {})];
  return [...new Map(all.map((one) => [one.caption, one])).values()];
}

const joined = (first, next) => `${first}, and ${next[0].toLowerCase()}${next.slice(1)}`;
const remedy = (changes, caption = changes.map(captionOf).reduce(joined)) => ({ caption, changes });
const setting = (values, caption) =>
  remedy(
    Object.entries(values).map(([name, value]) => ({ name, value })),
    caption,
  );

/** Those that follow from the code and the place, where the message gives no `option=value`. */
function usualRemedies(code, message, { column, value }) {
  if (code === "other_sheets") {
    const [, ...others] = message.match(new RegExp(QUOTED, "g")); // the first is the one that was read
    return others.map((name) => setting({ sheet: name.slice(1, -1) }));
  }
  if (code === "ambiguous_number") {
    return [
      setting({ decimal: ".", thousands: "," }, "Numbers are like 1,234.5"),
      setting({ decimal: ",", thousands: "." }, "Numbers are like 1.234,5"),
    ];
  }
  if (code === "wrong_encoding") return ["cp1252", "utf-16"].map((encoding) => setting({ encoding }));
  const isMarker = value && ["not_a_number", "not_finite"].includes(code);
  return [isMarker && setting({ na_values: value }), column && setting({ label_columns: column })].filter(Boolean);
}
