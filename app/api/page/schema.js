// The options of each operation, from the service's own OpenAPI document, so that the page offers them all.

import { read } from "./api.js";

const OPERATIONS = {
  fit: "fitModelFile",
  derive: "deriveModel",
  transform: "transformFile",
  predict: "predictFile",
  recommend: "recommendFile",
  recall: "measureRecallFile",
  preview: "previewTableFile",
  plotRows: "plotRowsFile",
  report: "getReport",
  reportRows: "reportRowsFile",
};

const NOT_OPTIONS = ["file", "samples", "idempotency_key"];

/** For each of those, a Map from an option's name to its JSON Schema. Empty until `loadSchema` has finished. */
export const takes = Object.fromEntries(Object.keys(OPERATIONS).map((name) => [name, new Map()]));

export const schemaOf = (name) =>
  Object.values(takes)
    .find((options) => options.has(name))
    ?.get(name);

export const hasSchema = () => takes.fit.size > 0;

export async function loadSchema() {
  if (hasSchema()) return;
  const { paths, components } = await read({ path: "openapi.json" });
  const operations = Object.values(paths).flatMap(Object.values);
  for (const [name, id] of Object.entries(OPERATIONS)) {
    const { parameters = [], requestBody } = operations.find(({ operationId }) => operationId === id) ?? {};
    const body = requestBody && Object.values(requestBody.content)[0].schema.$ref.split("/").at(-1);
    takes[name] = new Map([
      ...Object.entries(components.schemas[body]?.properties ?? {}).filter(([option]) => !NOT_OPTIONS.includes(option)),
      ...parameters.filter((p) => p.in === "query").map((p) => [p.name, { ...p.schema, description: p.description }]),
    ]);
  }
}
