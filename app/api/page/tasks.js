// Work that takes time. Each lane runs one task, which can be stopped, and keeps its last refusal.

import { Problem, send } from "./api.js";
import { byId } from "./dom.js";
import { amend, state, update } from "./state.js";

const STOPPED = new Problem({ code: "stopped", detail: "You stopped it." });

export const dismiss = (lane) => amend("refusals", { [lane]: null });

export function cancel(lane) {
  state.tasks[lane]?.abort();
  dismiss(lane);
}

export function refuse(lane, refusal) {
  update({ refusals: { ...state.refusals, [lane]: refusal }, status: `${refusal.title}.` });
}

/**
 * Run `work(step)`, where `step(text, request)` sends a request and shows its progress. A failure is shown under
 * `title`, and returned. `about` is the id of the listed model or job that it concerns.
 */
export async function attempt(lane, { title, about, again }, work) {
  cancel(lane);
  const controller = new AbortController();
  const { signal } = controller;
  const controls = { abort: () => controller.abort(), stop: () => controller.abort(STOPPED) };
  const show = (text, progress) => signal.aborted || amend("tasks", { [lane]: { ...controls, text, progress } });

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
    refuse(lane, { title, problem, about, again });
    byId(needsKey(problem) ? "key" : `${lane}-refusal`)?.focus();
    return problem;
  } finally {
    if (state.tasks[lane]?.abort === controls.abort) amend("tasks", { [lane]: null });
  }
  return null;
}

export const needsKey = ({ status, code }) => status === 401 || code === "read_only_key";
