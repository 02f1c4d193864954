// What the server has loaded, listed and on the way, for every tab that shows it.
// It is polled only while something is under way, so an idle page holds no connection.

import { make } from "./dom.js";
import { ask } from "./overlays.js";
import { call } from "./server.js";

const watchers = [];
let shelf = null;
let running = "";
let latest = 0;
let timer;

export function watchStatus(watcher) {
  watchers.push(watcher);
}

export async function refreshStatus({ list = true } = {}) {
  const turn = ++latest;
  clearTimeout(timer);
  let status;
  let names;
  try {
    status = await call("GET", "status");
    names = status.jobs.flatMap((job) => (job.problem ? [] : job.name)).join();
    if (list || !shelf || names !== running) shelf = await call("GET", "shelf");
  } catch {
    return; // The next thing that the user does will say that the server is gone.
  }
  if (turn !== latest) return;
  running = names;
  for (const watcher of watchers) watcher(status, shelf);
  if (status.loading || running) timer = setTimeout(refreshStatus, 200, { list: false });
}

export async function command(path, name) {
  try {
    await call("POST", path, { name });
  } finally {
    await refreshStatus();
  }
}

export async function loadModel(name, afresh = false) {
  try {
    await call("POST", "load", { name, afresh }).catch(async (error) => {
      if (error.status !== 409) throw error;
      const choices = { wait: "Let it finish", stop: "Stop it" };
      const replies = await ask(
        error.message,
        choices,
        make("p", "", `What should happen before ${name} loads?`),
      );
      if (replies) await call("POST", "load", { name, afresh, replies });
    });
  } finally {
    await refreshStatus();
  }
}

export const modelActions = {
  load: (pressed) => loadModel(pressed.dataset.name),
  afresh: (pressed) => loadModel(pressed.dataset.name, true),
  unload: () => command("unload"),
  starter: () => command("downloads/starter"),
  dismiss: (pressed) => command("jobs/dismiss", pressed.dataset.name),
};

export function meter(name) {
  const element = make("div", "meter grow", make("strong", "", name), make("progress", ""));
  element.append(make("span", "quiet"));
  element.querySelector("progress").ariaLabel = name;
  return element;
}

// Moves the meters in a box, in order. An unknown share shows as none: no endless animation.
export function moveMeters(box, progresses) {
  box.querySelectorAll(".meter").forEach((element, index) => {
    element.querySelector("progress").value = progresses[index].fraction ?? 0;
    element.querySelector("span").textContent = progresses[index].label;
  });
}

export function describeWait({ label, fraction }) {
  return fraction ? `${label}: ${Math.round(fraction * 100)}%` : `${label}…`;
}
