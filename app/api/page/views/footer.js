// What is being done, how far it is, and what is on screen as curl commands.

import { script } from "../curl.js";
import { button, byId, h } from "../dom.js";
import { hasSchema } from "../schema.js";
import { update } from "../state.js";

export function footer(state) {
  const { status, showsCurl, draft } = state;
  const tasks = Object.entries(state.tasks).filter(([, task]) => task);
  const hasCurl = Boolean(draft) && hasSchema();
  return h("footer", { "aria-label": "Activity", class: Boolean(status || tasks.length || hasCurl) && "active" },
    h("div", { id: "status", role: "status" },
      status && h("p", {}, status),
      tasks.map(([lane, { text, progress, stop }]) =>
        h("p", { key: lane, class: "task" },
          h("span", {}, `${text}…`),
          h("progress", { value: progress, "aria-label": text }),
          button("Stop", stop, { "aria-label": `Stop: ${text}` }),
        ),
      ),
    ),
    hasCurl &&
      h("div", { id: "curl", class: "buttons" },
        button(showsCurl ? "Hide curl" : "Show curl", () => update({ showsCurl: !showsCurl })),
        button("Copy curl", () => copy(state)),
      ),
    hasCurl && showsCurl &&
      h("pre", { id: "command", tabindex: 0, role: "region", "aria-label": "The curl commands" }, script(state)),
  );
}

async function copy(state) {
  const { table } = state.shown ?? state.draft;
  try {
    await navigator.clipboard.writeText(script(state));
    update({ status: table && !table.isExample ? `Copied. Run it in the folder that holds ${table.name}.` : "Copied." });
  } catch {
    // Over plain HTTP, only localhost has a clipboard.
    update({ showsCurl: true, status: "The commands are selected. Copy them from here." });
    getSelection().selectAllChildren(byId("command"));
  }
}
