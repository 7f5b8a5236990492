// A request is {method, path, options, headers, table, samples, saveAs}. Options are [name, value] pairs, and table and
// samples are Files. The same value is sent from here and written out by curl.js, so the two cannot drift apart.

import { state, update } from "./state.js";

const AFTER_401 = { open: "needed", read: "withdrawn", full: "withdrawn" };

export class Problem extends Error {
  constructor({ status = 0, code = "", cause, errors = [], columns = [], remedies = [] }) {
    super(cause);
    Object.assign(this, { status, code, places: errors, columns, remedies });
  }
}

/** Paths are relative to the page, so that it works behind a proxy's prefix. */
export function urlOf({ path, options = [], table }) {
  const url = new URL(path, document.baseURI);
  if (!table) url.search = new URLSearchParams(options);
  return url.href;
}

export const modelPath = (id) => `v1/models/${encodeURIComponent(id)}`;

/** The response's body, and the warnings in its headers. Unlike fetch, XMLHttpRequest tells an upload's progress. */
export async function send(request, { signal, onprogress = null } = {}) {
  signal?.throwIfAborted();
  const xhr = Object.assign(new XMLHttpRequest(), { responseType: "blob" });
  xhr.open(request.method ?? "GET", urlOf(request));
  const { key } = state;
  if (key) xhr.setRequestHeader("Authorization", `Bearer ${asBytes(key)}`);
  for (const header of Object.entries(request.headers ?? {})) xhr.setRequestHeader(...header);
  xhr.upload.onprogress = onprogress;
  signal?.addEventListener("abort", () => xhr.abort());
  await new Promise((resolve) => {
    xhr.onloadend = resolve;
    xhr.send(request.table ? formOf(request) : null);
  });
  signal?.throwIfAborted();
  if (xhr.status === 401 && key === state.key && AFTER_401[state.access]) update({ access: AFTER_401[state.access] });
  if (xhr.status < 200 || xhr.status >= 300) throw await problemOf(xhr, request);
  const [codes, details] = ["PCA-Warnings", "PCA-Warning-Details"].map((name) => xhr.getResponseHeader(name));
  return { body: xhr.response, codes: codes?.split(", ") ?? [], warnings: JSON.parse(details) };
}

export const parse = async ({ body }) => JSON.parse(await body.text());

export const read = (request, how) => send(request, how).then(parse);

/** Each item of a list, fetching pages of `limit` as they are needed. */
export async function* itemsOf(path, { limit = 1000, options = [], signal }) {
  let cursor = "";
  do {
    const page = await read({ path, options: [...options, ["limit", limit], ["cursor", cursor]] }, { signal });
    yield* page.items;
    cursor = page.next_cursor;
  } while (cursor);
}

const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

function formOf({ options = [], table, samples }) {
  const form = new FormData();
  // A browser rewrites the line ends in a string, and a column's name may hold one.
  for (const [name, value] of options) form.append(name, /[\r\n]/.test(value) ? new Blob([value]) : value);
  if (samples) form.append("samples", samples);
  form.append("file", table);
  return form;
}

async function problemOf({ status, response }, { table, samples }) {
  if (response?.type === "application/problem+json") return new Problem(await parse({ body: response }));
  if (status) return new Problem({ status, cause: `The answer was HTTP ${status}, perhaps from a proxy.` });
  for (const [part, file] of Object.entries({ table, samples })) {
    try {
      // A browser refuses to read a file whose time of change is no longer that of when it was chosen.
      await file?.stream().getReader().read();
    } catch {
      const cause = `${file.name} has been changed or moved since you chose it.`;
      return Object.assign(new Problem({ code: "stale_file", cause }), { part });
    }
  }
  return new Problem({ cause: "The service could not be reached." });
}
