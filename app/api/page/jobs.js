import { byId, element, percent, when } from "./dom.js";
import { Listing } from "./listing.js";
import { modelLink, models } from "./models.js";

const POLL_MILLISECONDS = 1000;

let rows = new Map(); // by the job's id
let timer;

export const jobs = new Listing(byId("jobs"), "v1/jobs", draw);

const isActive = (job) => job.status === "queued" || job.status === "running";

function draw(items, list) {
  if (items.some((job) => job.status === "succeeded" && rows.get(job.id)?.active)) models.refresh();
  // Rows that are still there stay in place, so that polling never takes the focus away.
  rows = new Map(items.map((job) => [job.id, rows.get(job.id) ?? row(job)]));
  const wanted = [...rows.values()].map(({ item }) => item);
  for (const item of [...list.children]) if (!wanted.includes(item)) item.remove();
  wanted.forEach((item, index) => list.children[index] === item || list.insertBefore(item, list.children[index]));
  for (const job of items) rows.get(job.id).update(job);

  byId("jobs").hidden = !items.length;
  pollWhileActive();
}

function pollWhileActive() {
  clearTimeout(timer);
  if (![...rows.values()].some(({ active }) => active)) return;
  timer = setTimeout(() => jobs.refresh().then(pollWhileActive), POLL_MILLISECONDS); // after a failed look too
}

function row({ id, kind, source, created_at }) {
  const name = element("span", { className: "name" }, source);
  const [state, note] = [element("p", { className: "hint" }), element("p")];
  const bar = element("progress", { ariaLabel: `Progress of ${source}` });
  const link = modelLink("", "Open model");
  const words = { done: `Asked job ${id} to stop.`, refused: "The job was not cancelled" };
  const onclick = () => jobs.act({ method: "POST", path: `v1/jobs/${id}/cancel` }, words);
  const cancel = element("button", { ariaLabel: `Cancel ${source}`, onclick }, "Cancel");
  return {
    item: element("li", {}, element("div", {}, name, state, note), bar, link, cancel),
    update(job) {
      this.active = isActive(job);
      state.textContent = `${kind} · ${job.status} · ${percent(job.progress)} · ${when(created_at)}`;
      note.textContent = job.error?.detail ?? job.warnings.map(({ message }) => message).join(" ");
      note.className = job.error ? "failure" : "hint";
      bar.value = job.progress;
      link.hash = `model=${job.model_id}`;
      [link.hidden, cancel.hidden] = [!job.model_id, !this.active];
    },
  };
}
