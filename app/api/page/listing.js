// A paged list from the API, and actions on its items.

import { say, showCommands } from "./activity.js";
import { parse, send } from "./api.js";
import { problemCard } from "./problem.js";

const PAGE_SIZE = 10;

export class Listing {
  #cursors = [""]; // of each page up to the one on show
  #asked = [""]; // the same for the page last asked for, so that a refresh never undoes a turn
  #next = null;
  #loading;

  /** `draw(items, list)` fills the section's list. */
  constructor(section, path, draw) {
    Object.assign(this, { section, path, draw, alert: section.querySelector("[role=alert]") });
    [this.newer, this.older] = section.querySelectorAll("nav button");
    this.newer.onclick = () => this.#turn(this.#cursors.slice(0, -1));
    this.older.onclick = () => this.#turn([...this.#cursors, this.#next]);
  }

  showNewest() {
    return this.refresh([""]);
  }

  async refresh(cursors = this.#asked) {
    this.#asked = cursors;
    this.#loading?.abort();
    const { signal } = (this.#loading = new AbortController());
    const options = Object.entries({ limit: PAGE_SIZE, cursor: cursors.at(-1) }).filter(([, value]) => value);
    try {
      const { items, next_cursor } = await parse(await send({ path: this.path, options }, { signal }));
      if (!items.length && cursors.length > 1) return this.refresh(cursors.slice(0, -1));
      [this.#cursors, this.#next] = [cursors, next_cursor];
      [this.newer.disabled, this.older.disabled] = [cursors.length === 1, !next_cursor];
      this.newer.parentElement.hidden = this.newer.disabled && this.older.disabled;
      this.section.querySelector(".empty")?.toggleAttribute("hidden", items.length > 0);
      this.alert.querySelector(".of-list")?.remove();
      this.draw(items, this.section.querySelector("ul"));
    } catch (problem) {
      if (signal.aborted || this.alert.querySelector(".of-list")) return;
      this.alert.replaceChildren(problemCard("The list could not be read", problem));
      this.alert.firstChild.classList.add("of-list"); // one about an action outlasts a refresh
    }
  }

  async act(request, { done, refused }) {
    showCommands(request);
    this.alert.replaceChildren();
    try {
      await send(request);
      say(done);
    } catch (problem) {
      this.alert.append(problemCard(refused, problem));
      say(`${refused}.`);
    }
    await this.#turn(this.#asked);
  }

  /** The button that was pressed may be gone afterwards, so the focus goes to the heading. */
  async #turn(cursors) {
    await this.refresh(cursors);
    this.section.querySelector("h2").focus();
  }
}
