// How the API's options are worded and grouped for people. One that is not listed here is offered all the same,
// under its own name and description.
//
// label, hint  the field's name, and the line beneath it
// choices      the values to pick from, each with its words; "" leaves the option unset
// examples     the same, for a field that takes other values too
// fallback     the value that holds when none is given, or a function that gives it from other options' values
// role         for an option that names columns: what it makes of one
// goesWith     another role that the same column can have
// namesColumn  its value is the name of one of the file's columns
// isAutomatic  if it is not given, the service chooses by the table
// needsRows    only a fit from the table can change it, so a stored model does not offer it
// notInherited a derived model has it only if it is sent again

import { schemaOf, takes } from "./schema.js";
import { capitalised } from "./text.js";

const DAY = 86_400;
const noOrYes = (no, yes) => ({ choices: { false: no, true: yes }, fallback: "false" });
const role = (label, more) => ({ label, role: true, ...more });

function usualRule(valueOf) {
  if (valueOf("target_column")) return "cross_validation";
  return (valueOf("rotation") ?? "none") !== "none" && "parallel";
}

export const GROUPS = {
  main: {
    n_components: {
      label: "Number of components",
      placeholder: "Automatic",
    },
    variance_threshold: {
      label: "If automatic, keep",
      choices: Object.fromEntries([80, 90, 95, 99].map((share) => [share / 100, `${share}% of the variance`])),
      fallback: (valueOf) => !valueOf("n_components") && !valueOf("selection") && !usualRule(valueOf) && "0.95",
    },
    selection: {
      label: "If automatic, keep",
      choices: {
        elbow: "Those before the elbow",
        kaiser: "By Kaiser's rule",
        broken_stick: "By the broken stick",
        parallel: "By parallel analysis",
        mle: "By maximum likelihood",
        cross_validation: "Those that predict best",
      },
      fallback: (valueOf) => !valueOf("n_components") && !valueOf("variance_threshold") && usualRule(valueOf),
    },
    scaling: {
      label: "Scaling",
      choices: {
        "": "Automatic",
        standard: "Standard: equal weights",
        standard_sample: "Standard, as in R (n − 1)",
        pareto: "Pareto: softened units",
        none: "None: keep the units",
      },
      isAutomatic: true,
    },
  },

  Columns: {
    label_columns: role("Label"),
    categorical_columns: role("Category", { needsRows: true, goesWith: "target_column" }),
    target_column: role("Target", { needsRows: true, goesWith: "categorical_columns" }),
    weight_column: role("Weight", { needsRows: true }),
    vector_column: role("Vector", { needsRows: true }),
    feature_columns: role("Analyse"),
    ignore_columns: role("Leave out"),
  },

  "Gaps and outliers": {
    missing: {
      label: "Missing values",
      choices: {
        "": "Default",
        error: "Refuse the file",
        drop: "Drop those rows",
        mean: "Fill with the mean",
        estimate: "Estimate from the other columns",
      },
    },
    na_values: {
      label: "Also count as missing",
      placeholder: "One on each line, such as -999",
    },
    outliers: {
      label: "Outliers",
      choices: { keep: "Keep the outliers", drop: "Leave outliers out of the fit" },
      fallback: "keep",
      needsRows: true,
    },
  },

  "Reading the file": {
    checks: {
      label: "If the table looks misread",
      choices: { error: "Mend it, or ask", warn: "Only warn, and fit it as it stands" },
      fallback: "error",
      needsRows: true,
    },
    match_case: {
      label: "Levels that differ only in case",
      choices: { "": "Ask", true: "Keep them apart", false: "Join them" },
      needsRows: true,
    },
    sheet: {
      label: "Sheet of a workbook",
      placeholder: "The first with cells",
    },
    skip_hidden: { label: "Hidden rows of a sheet", ...noOrYes("Read them", "Leave them out") },
    encoding: {
      label: "Text encoding",
      placeholder: "utf-8",
      examples: {
        cp1252: "Western European",
        cp1250: "Central European",
        cp1251: "Cyrillic",
        cp932: "Japanese",
        gb18030: "Chinese",
        "utf-16": "UTF-16",
      },
    },
    delimiter: {
      label: "Between fields",
      placeholder: "Detect",
      examples: { ",": "Comma", ";": "Semicolon", "|": "Bar", tab: "Tab", space: "Space" },
    },
    decimal: { label: "Decimal mark", choices: { "": "Detect", ".": "Point: 0.5", ",": "Comma: 0,5" } },
    thousands: {
      label: "Thousands mark",
      choices: {
        "": "Detect",
        ",": "Comma: 1,000",
        ".": "Point: 1.000",
        "'": "Apostrophe: 1'000",
        space: "Space: 1 000",
      },
    },
    header: {
      label: "First row",
      choices: { "": "Detect", true: "Names the columns", false: "Is data" },
    },
    header_rows: {
      label: "Lines in the header",
      placeholder: "Detect",
    },
    skip_rows: {
      label: "Lines above the table",
      placeholder: "Detect",
    },
    skip_footer: {
      label: "Lines below the table",
      placeholder: "0",
    },
    transpose: {
      label: "Variables are in",
      ...noOrYes("Columns", "Rows: flip the table"),
    },
  },

  "Long table": {
    pivot_index: { label: "One row for each", namesColumn: true, hint: "For a table with a line for each cell." },
    pivot_columns: { label: "One column for each", namesColumn: true },
    pivot_values: { label: "Values from", namesColumn: true },
    pivot_fill: { label: "A cell with no line", choices: { "": "Is missing", 0: "Is 0" } },
  },

  Method: {
    rotation: {
      label: "Rotation",
      choices: {
        none: "None",
        varimax: "Varimax: uncorrelated",
        oblimin: "Oblimin: may correlate",
        promax: "Promax: may correlate",
      },
      fallback: "none",
    },
    preprocess: { label: "Preprocessing", needsRows: true },
    most_variable: { label: "Only this many most variable columns", placeholder: "All", needsRows: true },
    center: {
      label: "Centring",
      choices: { "": "Automatic", true: "Subtract the mean", false: "Keep the origin" },
      isAutomatic: true,
      hint: "Keep the origin for embeddings that will be searched.",
    },
    whiten: { label: "Whitening", ...noOrYes("Off", "Give each score variance 1") },
    solver: {
      label: "Solver",
      choices: { "": "Automatic", exact: "Exact", truncated: "Truncated: the first few only" },
      needsRows: true,
    },
    precision: {
      label: "Precision",
      choices: { double: "Double", single: "Single: faster, 6 digits" },
      fallback: "double",
      needsRows: true,
    },
  },

  "Plots and alarms": {
    x_component: { label: "Component across", placeholder: "1" },
    y_component: { label: "Component up", placeholder: "2" },
    false_alarm_rate: { label: "Share of normal rows to flag", placeholder: "0.01" },
    alpha: { label: "Textbook limits instead, at this α" },
    t2_limit: { label: "Your own limit for T²" },
    q_limit: { label: "Your own limit for Q" },
  },

  "Keeping the model": {
    description: { label: "Name", placeholder: "The file's name" },
    tags: { label: "Tags", placeholder: "One on each line" },
    ttl_seconds: {
      label: "Delete it",
      notInherited: true,
      choices: {
        "": "Never",
        3600: "After an hour",
        [DAY]: "After a day",
        [7 * DAY]: "After a week",
        [30 * DAY]: "After 30 days",
      },
    },
  },

  "More options": {},

  download: {
    format: {
      label: "Format",
      choices: {
        csv: "CSV",
        parquet: "Parquet",
        arrow: "Arrow",
        json: "JSON",
        jsonl: "JSON Lines",
        npy: "NumPy (.npy)",
      },
    },
    dtype: {
      label: "Numbers",
      choices: { "": "Automatic", float64: "64 bits", float32: "32 bits", float16: "16 bits, in binary formats" },
    },
    values: {
      label: "For each component",
      choices: {
        scores: "The score",
        cos2: "How well it shows the row (cos²)",
        contributions: "The row's share of it",
      },
      fallback: "scores",
    },
    unit_length: { label: "Rows of scores", ...noOrYes("As they are", "Scaled to length 1") },
    exact_labels: {
      label: "Labels",
      choices: { "": "Automatic", false: "As text, safe for spreadsheets", true: "Exactly as in the table" },
    },
  },
};

const listed = new Map(
  Object.entries(GROUPS).flatMap(([group, fields]) =>
    Object.entries(fields).map(([name, field]) => [name, { ...field, group }]),
  ),
);

export const LISTED_NAMES = [...listed.keys()];

/** An option's wording, together with its schema. */
export function fieldOf(name) {
  const schema = schemaOf(name) ?? {};
  const { choices, ...field } = listed.get(name) ?? unlisted(name, schema);
  // The service has the last word on which values there are.
  const values = schema.enum ?? (schema.type === "boolean" ? ["true", "false"] : null);
  const worded = Object.entries(choices ?? { "": "Default" }).filter(
    ([value]) => !value || !values || values.includes(value),
  );
  const others = (values ?? []).filter((value) => !choices?.[value]).map((value) => [value, value]);
  const all = [...worded, ...others].sort(([one], [other]) => Boolean(one) - Boolean(other)); // "" first
  return { ...field, name, schema, isList: schema.type === "array", choices: (choices || values) && new Map(all) };
}

function unlisted(name, { description }) {
  const group = takes.transform.has(name) && !takes.reportRows.has(name) ? "download" : "More options";
  return { label: capitalised(name.replaceAll("_", " ")), hint: description, group };
}

export const wordsFor = (field, value) => field.choices?.get(value) ?? field.examples?.[value] ?? value;
