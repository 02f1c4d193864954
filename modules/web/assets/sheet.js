// One model's sheet in the Models tab: whether it fits, its settings, and the reasons for its plan.

import { fill, make, say, withCode } from "./dom.js";
import { Form } from "./form.js";
import { call } from "./server.js";

const PARTS = { weights: "Weights", cache: "Cache", working: "Working" };

export class Sheet {
  name = null;
  #latest = 0;

  constructor(root) {
    this.root = root;
    this.find = (selector) => root.querySelector(selector);
    const edit = (name, value, keep) => this.#ask({ values: { [name]: value }, keep });
    this.sliders = new Form(this.find(".sliders"), edit);
    this.more = new Form(this.find(".more"), edit);
  }

  get numberType() {
    return this.find(".converting select").value;
  }

  // A model that was loaded by its path has no `row`.
  async open(name, row, numberTypes) {
    const types = numberTypes.map(
      (type) => new Option(type.toUpperCase(), type, false, type === "q4_k_m"),
    );
    fill(this.find(".converting select"), numberTypes, () => types);
    for (const part of this.root.querySelectorAll(".converting")) part.hidden = !row?.convertible;
    this.find("[data-act=delete]").hidden = !row?.ours;
    this.find(".file").hidden = !row?.convertible && !row?.ours;
    for (const part of this.root.querySelectorAll("[data-act=load], .why, .all")) {
      part.hidden = Boolean(row?.broken);
    }
    this.root.hidden = !name;
    if (name !== this.name) this.root.ariaBusy = "true";
    this.name = name;
    this.find("h2").textContent = name;
    this.find("[data-act=load]").dataset.name = name;
    const turn = this.#latest + 1;
    try {
      if (name) await this.#ask({});
    } catch (error) {
      if (turn === this.#latest) this.#show({ sliders: [], groups: {}, problem: error.message });
    }
  }

  reset() {
    return this.#ask({ reset: true });
  }

  async #ask(edit) {
    const turn = ++this.#latest;
    const sheet = await call("POST", "plan", { name: this.name, ...edit });
    if (turn === this.#latest) this.#show(sheet);
  }

  #show({ sliders, groups, outlook, problem }) {
    this.root.ariaBusy = "false";
    this.sliders.show({ "": sliders });
    this.more.show(groups);
    this.find(".verdict").replaceChildren(outlook ? verdict(outlook.verdict) : "");
    this.find(".bars").replaceChildren(...(outlook?.pools ?? []).map(bar));
    say(this.find(".warnings"), problem ?? outlook.warnings.join(" "));
    this.find(".warnings").classList.toggle("mild", !problem && outlook.verdict !== "too large");
    const choices = outlook?.choices ?? [];
    fill(this.find(".reasons"), choices, () =>
      choices.flatMap(({ setting, value, reason }) => [
        make("dt", "", `${setting}: ${value}`),
        make("dd", "quiet", withCode(reason)),
      ]),
    );
  }
}

export function verdict(words) {
  const grade = { fits: "pass", "too large": "failure" }[words] ?? "warning";
  return make("span", `badge ${grade}`, words[0].toUpperCase() + words.slice(1));
}

function bar(pool) {
  const needed = pool.weights + pool.cache + pool.working;
  const track = make("div", "track");
  const legend = make("div", "legend quiet");
  for (const [part, title] of Object.entries(PARTS)) {
    const stretch = make("span", part);
    stretch.style.width = `${(100 * pool[part]) / Math.max(needed, pool.room)}%`;
    track.append(stretch);
    legend.append(make("span", "", make("i", part), `${title} ${size(pool[part])}`));
  }
  const left = pool.room - needed;
  const rest = left < 0 ? `${size(-left)} too much` : `Free ${size(left)}`;
  legend.append(make("span", left < 0 ? "over" : "", left >= 0 && make("i", ""), rest));
  const total = make("span", "quiet", `${size(needed)} of ${size(pool.room)}`);
  return make("div", "bar", make("div", "heading", pool.name, total), track, legend);
}

export function size(bytes) {
  return bytes < 1e9 ? `${Math.round(bytes / 1e6)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}
