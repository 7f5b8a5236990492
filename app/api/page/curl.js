import { apiKey, urlOf } from "./api.js";

/** The request as a shell command. It names a variable in place of the key. */
export function curl(request) {
  const { method = "GET", options = [], table, saveAs } = request;
  const lines = [`curl ${method === "GET" || table ? "" : `-X ${method} `}${quote(urlOf(request))}`];
  if (apiKey()) lines.push('-H "Authorization: Bearer $PCA_API_KEY"');
  if (table) {
    // Unlike -F, --form-string gives no meaning to a value's @, < or ;.
    lines.push(...options.map(([name, value]) => `--form-string ${quote(`${name}=${value}`)}`));
    lines.push(`-F ${quote(`file=@${formPath(table.name)}`)}`);
  }
  if (saveAs) lines.push(`-o ${quote(`./${saveAs}`)}`);
  return lines.join(" \\\n  ");
}

const formPath = (name) => (/^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`);

function quote(word) {
  if (/^[\w@:,./=-]+$/.test(word)) return word;
  // A terminal acts on pasted control characters, even between quotes.
  const spelled = (control) => `'$'\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}''`;
  return `'${word.replaceAll("'", "'\\''").replace(/[\0-\x1f\x7f]/g, spelled)}'`;
}
