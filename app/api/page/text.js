export const number = new Intl.NumberFormat("en").format;
export const percent = new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 1 }).format;
export const listing = new Intl.ListFormat("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const includes = (text, part) => text.toLowerCase().includes(part.trim().toLowerCase());
export const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

/** A number to so many significant digits, with an exponent if it is very large or very small. */
export function figure(value, digits = 3) {
  const rounded = Number(value.toPrecision(digits));
  return Math.abs(rounded) >= 1e7 || (rounded && Math.abs(rounded) < 1e-4) ? rounded.toExponential() : String(rounded);
}
