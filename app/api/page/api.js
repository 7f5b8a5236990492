// A request is {method, path, options, table, saveAs}, where options are [name, value] pairs and table is a File.
// The same value is sent from here and written out by curl.js, so the two cannot drift apart.

import { byId } from "./dom.js";

export class Problem extends Error {
  constructor({ status = 0, code = "", detail, errors = [] }) {
    super(detail);
    Object.assign(this, { status, code, places: errors });
  }
}

export const apiKey = () => byId("key").value.trim();

export function urlOf({ path, options = [], table }) {
  const url = new URL(path, document.baseURI);
  if (!table) url.search = new URLSearchParams(options);
  return url.href;
}

/** The answer as a Blob. This is XMLHttpRequest because fetch does not tell an upload's progress. */
export async function send(request, { signal, onprogress = null } = {}) {
  signal?.throwIfAborted();
  const xhr = Object.assign(new XMLHttpRequest(), { responseType: "blob" });
  xhr.open(request.method ?? "GET", urlOf(request));
  if (apiKey()) xhr.setRequestHeader("Authorization", `Bearer ${asBytes(apiKey())}`);
  xhr.upload.onprogress = onprogress;
  signal?.addEventListener("abort", () => xhr.abort());
  await new Promise((resolve) => {
    xhr.onloadend = resolve;
    xhr.send(request.table ? formOf(request) : null);
  });
  signal?.throwIfAborted();
  if (xhr.status < 200 || xhr.status >= 300) throw await problemOf(xhr, request);
  return xhr.response;
}

export const parse = async (blob) => JSON.parse(await blob.text());

const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text));

function formOf({ options = [], table }) {
  const form = new FormData();
  // A browser rewrites the line ends in a string, and a column's name may hold one.
  for (const [name, value] of options) form.append(name, /[\r\n]/.test(value) ? new Blob([value]) : value);
  form.append("file", table);
  return form;
}

async function problemOf({ status, response }, { table }) {
  if (response?.type === "application/problem+json") return new Problem(await parse(response));
  if (status) return new Problem({ status, detail: `The answer was HTTP ${status}, perhaps from a proxy.` });
  const changed = table ? " If the file has changed since you chose it, choose it again." : "";
  return new Problem({ detail: `The service could not be reached.${changed}` });
}
