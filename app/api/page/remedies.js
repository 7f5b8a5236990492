// One-press answers to the commonest refusals. Each is a caption and a change to the settings.

import { chooseLabel } from "./labels.js";
import { setSettings } from "./settings.js";

const setting = (caption, values) => [caption, () => setSettings(values)];
const asLabel = (column) => [`Make “${column}” a label`, () => chooseLabel(column)];
const asMissing = (value) => setting(`Count “${value}” as missing`, { na_values: value });

export function remediesFor({ code, places: [{ column, value } = {}] }) {
  const forColumn = column ? [asLabel(column)] : [];
  switch (code) {
    case "missing_value":
      return [
        setting("Drop those rows", { missing: "drop" }),
        setting("Fill with the mean", { missing: "mean" }),
        ...forColumn,
      ];
    case "not_a_number":
    case "not_finite":
      return value ? [asMissing(value), ...forColumn] : forColumn;
    case "ambiguous_number":
      return [
        setting("Numbers are like 1,234.5", { decimal: ".", thousands: "," }),
        setting("Numbers are like 1.234,5", { decimal: ",", thousands: "." }),
      ];
    case "wrong_encoding":
      return [
        setting("Read as Western European", { encoding: "cp1252" }),
        setting("Read as UTF-16", { encoding: "utf-16" }),
      ];
    default:
      return forColumn;
  }
}
