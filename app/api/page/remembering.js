/** The same function, which does its work again only when an argument is not the one that it was last time. */
export function remembering(work) {
  let last;
  return (...values) => {
    if (!last?.values.every((value, index) => value === values[index])) last = { values, result: work(...values) };
    return last.result;
  };
}
