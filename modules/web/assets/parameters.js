// The Parameters tab: presets, every sampler setting, and a plot of what they do.

import {
  button,
  dress,
  fill,
  line,
  make,
  onActions,
  onFiles,
  onShown,
  reportingTo,
  say,
} from "./dom.js";
import { Form } from "./form.js";
import { importFiles } from "./moving.js";
import { ask, askForText, openMenu } from "./overlays.js";
import { percent, spelled } from "./rivals.js";
import { call } from "./server.js";

export function mount(root) {
  const find = (selector) => dressed.querySelector(selector);
  const dressed = dress(root);
  const reported = reportingTo(find(".notice"));
  const plot = plotter(find(".plot"));
  const forms = new Map();
  let now;

  const edit = async (name, value, settled) => {
    if (!settled) return plot({ [name]: value });
    await call("PATCH", "parameters", { name, value });
    await refresh();
  };
  const refresh = async () => {
    now = await call("GET", "parameters");
    for (const [title, fields] of Object.entries(now.groups)) {
      if (!forms.has(title)) forms.set(title, addGroup(find(".groups"), title, edit));
      forms.get(title).show({ "": fields });
    }
    fill(find(".preset"), now.presets, () => [
      Object.assign(new Option("Your own settings", ""), { disabled: true }),
      ...now.presets.map((name) => new Option(name)),
    ]);
    find(".preset").value = now.preset ?? "";
    const advice = Object.entries(now.recommended).map((pair) => pair.join(" "));
    const use = () =>
      line(
        "The model's makers recommend",
        advice.join(", "),
        button("plain", "Use these", "recommended"),
      );
    fill(find(".recommended"), advice, () => (advice.length ? [make("div", "card", use())] : []));
    plot();
  };
  const post = async (action, name, other) => {
    const warning = await call("POST", `parameters/${action}`, { name, new: other });
    await refresh();
    if (warning) throw new Error(warning);
  };
  const actions = {
    recommended: () => post("recommended"),
    async save() {
      const name = await askForText("Name of the preset");
      const isTaken = now.presets.some((it) => it.toLowerCase() === name.toLowerCase());
      if (name && (!isTaken || (await ask(`Replace ${name}?`, { yes: "Replace" }))))
        await post("save", name);
    },
    manage(pressed) {
      const { preset } = now;
      const rename = async () => {
        const name = await askForText("Name of the preset", preset);
        if (name) await post("rename", preset, name);
      };
      const remove = async () =>
        (await ask(`Delete ${preset}?`, { yes: "Delete" })) && post("delete", preset);
      const items = {
        "Import…": () => find("[type=file]").click(),
        Rename: preset && rename,
        Delete: preset && remove,
      };
      openMenu(pressed, items, reported);
    },
  };
  onActions(root, actions, reported);
  onShown(root, reported(refresh));
  onFiles(
    root,
    find("[type=file]"),
    reported((files) => importFiles(files, find(".results")).then(refresh)),
  );
  find(".preset").addEventListener(
    "change",
    reported(({ target }) => post("use", target.value)),
  );
}

function addGroup(groups, title, edit) {
  const box = make("div", "settings");
  const summary = make("summary", "", title[0].toUpperCase() + title.slice(1));
  groups.append(
    groups.children.length ? make("details", "card", summary, box) : make("div", "card", box),
  );
  return new Form(box, edit, { explained: true });
}

// Returns a function that redraws the plot. While one request is out, only the latest waits.
function plotter(card) {
  const [text, bars, why] = ["input", ".bars", ".why"].map((part) => card.querySelector(part));
  let wanted = null;
  let busy = false;
  const bar = (kind, share) =>
    Object.assign(make("span", kind), { style: `width: ${100 * share}%` });
  const draw = (rows) => {
    const tallest = Math.max(...rows.flatMap(({ before, after }) => [before, after]));
    const cells = ({ text, before, after }) => [
      make("span", "word", spelled(text)),
      make("span", "pair", bar("before", before / tallest), bar("after", after / tallest)),
      make("span", "quiet", `${percent(before)} → ${percent(after)}`),
    ];
    bars.replaceChildren(...rows.flatMap(cells));
  };
  const plot = async (values = {}) => {
    wanted = values;
    while (wanted && !busy) {
      const sample = { text: text.value, values: wanted };
      [wanted, busy] = [null, true];
      const rows = await call("POST", "parameters/plot", sample).catch((error) => error);
      say(why, rows.message);
      draw(rows.message ? [] : rows);
      busy = false;
    }
  };
  text.addEventListener("input", () => plot());
  return plot;
}
