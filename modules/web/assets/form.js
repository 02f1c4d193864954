// A form for settings that the server describes. An edit is reported as it is made.

import { button, fill, make, say } from "./dom.js";

export class Form {
  #rows = new Map();

  // `edit(name, value, settled)`: a slider that is still held is not settled.
  constructor(box, edit, { explained = false } = {}) {
    this.explained = explained;
    this.box = box;
    this.edit = edit;
  }

  // `groups` maps a heading, which may be empty, to fields. What is being edited is left alone.
  show(groups) {
    const entries = Object.entries(groups).filter(([, fields]) => fields.length);
    const layout = entries.map(([, fields]) =>
      fields.map((f) => [f.name, f.slider, f.choices, f.labels]),
    );
    fill(this.box, layout, () => {
      this.#rows.clear();
      return entries.flatMap(([title, fields]) => [
        title && make("h3", "", title[0].toUpperCase() + title.slice(1)),
        ...fields.map((field) => this.#build(field)),
      ]);
    });
    for (const field of entries.flatMap(([, fields]) => fields)) {
      const row = this.#rows.get(field.name);
      row.classList.toggle("set", field.is_set);
      say(row.querySelector(".lacking"), field.lacking);
      for (const input of row.querySelectorAll("input, select, textarea")) {
        input.disabled = Boolean(field.lacking) && !field.is_set; // One that is set can be cleared.
        if (input.matches(":active") || input.dataset.typing) continue;
        input[field.kind === "switch" ? "checked" : "value"] = field.value;
      }
    }
  }

  #build(field) {
    const input = control(field);
    const trouble = Object.assign(make("span", "notice"), { hidden: true, role: "alert" });
    const report = async (value, settled = true) => {
      try {
        await this.edit(field.name, value, settled);
        say(trouble, "");
      } catch (error) {
        say(trouble, `Not used: ${error.message.replace(field.name, "it")}`);
      }
    };
    input.addEventListener("input", () => {
      input.dataset.typing = "yes";
    });
    input.addEventListener("change", () => {
      delete input.dataset.typing;
      report(field.kind === "switch" ? input.checked : input.value);
    });
    const row = make("div", `setting ${field.kind}`, make("label", "", field.title, input));
    if (field.slider) {
      const { low: min, high: max, step } = field.slider;
      const range = Object.assign(make("input", ""), { type: "range", min, max, step });
      range.ariaLabel = `${field.title} slider`;
      range.addEventListener("input", () => report(range.value, false));
      range.addEventListener("change", () => report(range.value));
      const reset = button("link reset", "Reset");
      reset.ariaLabel = `Reset ${field.title}`;
      reset.addEventListener("click", () => report(null));
      row.append(reset, range);
    }
    if (this.explained || !field.slider) row.append(make("span", "quiet", field.description));
    row.append(make("span", "quiet lacking"), trouble);
    this.#rows.set(field.name, row);
    return row;
  }
}

function control({ kind, choices, labels }) {
  const rows = { lines: 2, prose: 5 }[kind];
  if (rows) return Object.assign(make("textarea", "field"), { rows, dir: "auto" });
  if (kind === "choice") {
    const option = (name, at) => new Option(labels[at] ?? (name || "auto"), name);
    return make("select", "field", ...choices.map(option));
  }
  const type = { switch: "checkbox", number: "number" }[kind] ?? "text";
  return Object.assign(make("input", "field"), { type, step: "any", spellcheck: false });
}
