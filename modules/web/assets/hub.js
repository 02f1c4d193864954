// Finding a model on the hub: the starters, a search, and a repository's variants.

import { button, line, make, onActions, reportingTo } from "./dom.js";
import { call } from "./server.js";
import { verdict } from "./sheet.js";
import { command } from "./status.js";

export class Hub {
  #starters = [];
  #busy = false;

  constructor(root) {
    this.found = root.querySelector(".found");
    this.box = root.querySelector("input");
    const reported = reportingTo(root.querySelector(".notice"));
    root.querySelector("form").addEventListener("submit", (event) => {
      event.preventDefault();
      reported(() => this.#find(this.box.value.trim()))();
    });
    const actions = {
      variants: (pressed) => this.#find(pressed.dataset.name),
      back: () => this.#rest(),
      fetch: async () => {
        await command("downloads", this.found.querySelector(":checked").value);
        this.#rest();
        root.parentNode.querySelector(".jobs").scrollIntoView({ block: "nearest" });
      },
    };
    onActions(root, actions, reported);
  }

  suggest(starters) {
    this.#starters = starters;
    if (!this.#busy && !this.found.firstChild) this.#rest();
  }

  #rest() {
    this.#busy = false;
    this.box.value = "";
    this.found.replaceChildren(
      ...this.#starters.map(({ name, repository, memory_gb, blurb }) =>
        line(name, `For ${memory_gb} GB or more. ${blurb}`, choose(repository)),
      ),
    );
  }

  async #find(text) {
    this.#busy = true;
    this.found.replaceChildren(line("Asking the hub…", text));
    try {
      const rows = text.includes("/") ? await variants(text) : await results(text);
      this.found.replaceChildren(...rows);
    } catch (error) {
      this.#rest();
      this.box.value = text;
      throw error;
    }
  }
}

function choose(repository) {
  const pick = button("plain", "Choose", "variants", repository);
  pick.ariaLabel = `Choose ${repository}`;
  return pick;
}

async function results(words) {
  const found = await call("POST", "hub/search", { name: words });
  const rows = found.map(([name, count]) =>
    line(name, `${count.toLocaleString("en")} downloads`, choose(name)),
  );
  const title = found.length ? `Results for ${words}` : `Nothing matches ${words}`;
  return [line(title, "", button("plain", "Back", "back")), ...rows];
}

async function variants(name) {
  const found = await call("POST", "hub/variants", { name });
  const rows = found.map(({ label, details, source, fit, best }) => {
    const radio = Object.assign(make("input", ""), { type: "radio", name: "variant" });
    Object.assign(radio, { value: source, checked: best });
    const words = line(label, best && found.length > 1 ? `${details} · best here` : details);
    return make("label", "line", radio, words.firstChild, fit && verdict(fit));
  });
  const buttons = [button("plain", "Back", "back"), button("primary", "Download", "fetch")];
  return [line(name, "The fit is estimated from the size.", ...buttons), ...rows];
}
