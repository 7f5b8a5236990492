// The footer: what is being done, how far it is, and the same as a curl command.

import { send } from "./api.js";
import { curl } from "./curl.js";
import { byId, percent } from "./dom.js";

let running;

export function say(text) {
  byId("status").textContent = text;
}

export function showCommands(...requests) {
  byId("command").textContent = requests.map(curl).join("\n\n");
  byId("curl").hidden = !requests.length;
}

/** Run `work`, in place of any still running. It is handed `step(text, request)`, which sends and shows progress. */
export async function perform(work) {
  running?.abort();
  const controller = (running = new AbortController());
  const [bar, requests] = [byId("progress"), []];

  function step(text, request) {
    controller.signal.throwIfAborted();
    const wait = () => {
      bar.removeAttribute("value");
      say(`${text}…`);
    };
    const onprogress = ({ loaded, total }) => {
      if (loaded >= total) return wait();
      if (!bar.hasAttribute("value")) say(`Uploading ${request.table.name}…`);
      Object.assign(bar, { value: loaded / total, title: percent(loaded / total) });
    };
    wait();
    requests.push(request);
    showCommands(...requests);
    return send(request, { signal: controller.signal, onprogress });
  }

  byId("busy").hidden = false;
  try {
    await work(step);
  } catch (error) {
    if (!controller.signal.aborted) throw error;
  } finally {
    if (running === controller) byId("busy").hidden = true;
  }
}

function revealCommand(shown) {
  byId("command").hidden = !shown;
  byId("show-command").textContent = shown ? "Hide curl" : "Show curl";
}

byId("stop").onclick = () => {
  running.abort();
  say("Stopped.");
  byId("show-command").focus();
};

byId("show-command").onclick = () => revealCommand(byId("command").hidden);

byId("copy-command").onclick = async () => {
  try {
    await navigator.clipboard.writeText(byId("command").textContent);
    say("Copied. Run it in the folder that holds your file.");
  } catch {
    // Over plain HTTP, only localhost has a clipboard.
    revealCommand(true);
    getSelection().selectAllChildren(byId("command"));
    say("The command is selected. Copy it from here.");
  }
};
