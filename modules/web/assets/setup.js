// The card that leads from no model to a loaded one, wherever text is about to be asked for.

import { button, fill, line, make } from "./dom.js";
import { meter, moveMeters } from "./status.js";

export function showSetup(box, status, shelf) {
  const usable = shelf.models.filter((model) => !model.broken && model.fit !== "too large");
  const starter = status.jobs.find((job) => job.name === shelf.first.name);
  const progress = status.loading ?? starter?.progress;
  const key = [
    status.name,
    status.problem,
    !status.facts,
    status.resting,
    starter?.problem,
    !starter,
    usable,
  ];
  fill(box, key, () => {
    if (status.facts || status.resting) return [];
    if (status.loading) return [busy(status.name, button("plain", "Cancel", "unload"))];
    if (starter && !starter.problem) {
      return [busy(starter.name, button("plain", "Cancel", "dismiss", starter.name))];
    }
    const problem = starter?.problem ?? status.problem;
    return [problem && make("p", "notice", problem), usable.length ? choose(usable) : offer(shelf)];
  });
  moveMeters(box, [progress]);
}

function busy(name, cancel) {
  return make("div", "card", make("div", "line", meter(name), cancel));
}

function offer(shelf) {
  const get = button("primary", "Download and start", "starter");
  const other = button("link", "Choose another model", "models");
  return make("div", "card", line(shelf.first.name, shelf.first.blurb, get), other);
}

function choose(models) {
  const lines = models
    .slice(0, 3)
    .map(({ name, details }) => line(name, details, button("primary", "Load", "load", name)));
  return make("div", "card", ...lines, button("link", "All models", "models"));
}
