// The Models tab: the model in use, the shelf, and downloads.

import { button, fill, line, make, onActions, onShown, reportingTo } from "./dom.js";
import { Sheet } from "./sheet.js";
import { command, meter, modelActions, moveMeters, refreshStatus, watchStatus } from "./status.js";

export function mount(root) {
  const find = (selector) => root.querySelector(selector);
  const sheet = new Sheet(find(".sheet"));
  const choose = (name) => {
    for (const row of root.querySelectorAll(".shelf .line")) {
      row.ariaCurrent = String(row.dataset.name === name);
    }
    return sheet.open(name);
  };
  const actions = {
    ...modelActions,
    choose: (pressed) => {
      choose(pressed.dataset.name);
      sheet.root.scrollIntoView({ block: "nearest" });
    },
    reset: () => sheet.reset(),
  };
  onActions(root, actions, reportingTo(find(".notice")));
  onShown(root, refreshStatus);

  const download = reportingTo(find(".download-notice"))(async () => {
    await command("downloads", find("input").value);
    find("input").value = "";
  });
  find("form").addEventListener("submit", (event) => {
    event.preventDefault();
    download();
  });

  watchStatus((status, shelf) => {
    const { name, facts, problem, downloads } = status;
    fill(find(".current"), [name, facts, problem], () => current(status));
    moveMeters(find(".current"), [status.loading]);
    fill(find(".shelf"), [shelf.models, facts && name], () => rows(shelf, facts && name));
    // A plan needs the engine to be asked, which is wasted on a tab that nobody looks at.
    if (root.offsetParent && !status.loading) {
      const names = [name, ...shelf.models.map((model) => !model.broken && model.name)];
      choose([sheet.name, ...names].find((each) => each && names.includes(each)));
    }
    const missing = shelf.missing_engines;
    fill(find(".missing"), missing, () => missing.map((text) => make("p", "notice", text)));
    find(".folder").textContent = `From ${shelf.folder}`;
    const states = downloads.map((job) => [job.name, job.problem]);
    fill(find(".downloads"), states, () => downloads.map(job));
    const progresses = downloads.filter((job) => !job.problem).map((job) => job.progress);
    moveMeters(find(".downloads"), progresses);
  });
}

function current({ name, loading, facts, problem }) {
  if (!name) return [line("No model is loaded", "Load one below.")];
  if (loading) return [make("div", "line", meter(name), button("plain", "Cancel", "unload"))];
  const trouble = problem && make("p", "notice", problem);
  if (!facts) return [line(name, "It did not load."), trouble];
  const pairs = {
    Device: facts.device,
    Window: `${facts.window.toLocaleString("en")} tokens`,
    Memory: facts.memory,
    "Prompt cache": facts.prompt_cache,
  };
  const table = Object.entries(pairs).map(([term, value]) =>
    make("div", "", make("dt", "quiet", term), make("dd", "", value)),
  );
  return [
    line(name, `${facts.engine} · ${facts.number_type}`, button("plain", "Unload", "unload")),
    trouble || make("dl", "facts", ...table),
    ...facts.notes.map((note) => make("p", "note quiet", note)),
    facts.cautious && button("link", "Try again", "afresh", name),
  ];
}

function rows(shelf, inUse) {
  if (!shelf.models.length) {
    const get = button("primary", "Download and start", "starter");
    return [line(`Nothing yet. Try ${shelf.starter_name}`, shelf.starter_blurb, get)];
  }
  return shelf.models.map(({ name, details, broken }) => {
    const load = button("plain", name === inUse ? "Reload" : "Load", "load", name);
    const row = line(
      broken ? name : button("name", name, "choose", name),
      details,
      !broken && load,
    );
    row.dataset.name = name;
    row.classList.toggle("broken", broken);
    return row;
  });
}

function job({ name, problem }) {
  const dismiss = button("plain", problem ? "Dismiss" : "Cancel", "dismiss", name);
  const row = problem ? line(name, problem, dismiss) : make("div", "line", meter(name), dismiss);
  row.classList.toggle("broken", Boolean(problem));
  return make("div", "card", row);
}
