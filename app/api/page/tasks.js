// Work that takes time. Each lane runs one task, which can be stopped, and keeps its last refusal.

import { Problem, send } from "./api.js";
import { byId } from "./dom.js";
import { amend, state, update } from "./state.js";

export const dismiss = (lane) => amend("refusals", { [lane]: null });

export function cancel(lane) {
  state.tasks[lane]?.abort();
  dismiss(lane);
}

export const refuse = (lane, refusal) => update({ refusals: { ...state.refusals, [lane]: refusal }, status: "" });

/**
 * Run `work(step)`. `step(text, request, read)` sends a request, or waits for a promise, and shows its progress.
 * A failure is shown under `title`, and returned. `about` names the listed model or job that it concerns.
 */
export async function attempt(lane, { title, about, again }, work) {
  cancel(lane);
  const controller = new AbortController();
  const { signal } = controller;
  const abort = () => controller.abort();

  function show(text, progress) {
    const stop = () => controller.abort(new Problem({ code: "stopped", cause: `${text} was not finished.` }));
    if (!signal.aborted) amend("tasks", { [lane]: { text, progress, stop, abort } });
  }

  async function step(text, request, read = (answer) => answer) {
    show(text);
    const onprogress = ({ loaded, total }) =>
      loaded < total ? show(`Uploading ${request.table.name}`, loaded / total) : show(text);
    const result = await read(await (request instanceof Promise ? request : send(request, { signal, onprogress })));
    signal.throwIfAborted();
    return result;
  }

  update({ status: "", refusals: { ...state.refusals, catalog: null } });
  try {
    await work(step);
  } catch (error) {
    const problem = signal.aborted ? signal.reason : error;
    if (problem.name === "AbortError") return null; // other work took its place
    if (!(problem instanceof Problem)) throw problem;
    refuse(lane, { title: problem.code === "stopped" ? "Stopped" : title, problem, about, again });
    byId(needsKey(problem) ? "key" : `${lane}-refusal`)?.focus();
    return problem;
  } finally {
    if (state.tasks[lane]?.abort === abort) amend("tasks", { [lane]: null });
  }
  return null;
}

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

export const needsKey = ({ status, code }) => status === 401 || code === "read_only_key";
