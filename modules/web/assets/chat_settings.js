// The drawer with a chat's own system prompt, character, template and sampling.

import { fill } from "./dom.js";
import { Form } from "./form.js";
import { call } from "./server.js";
import { openTemplateEditor } from "./template_editor.js";

export class ChatSettings {
  #changes = Promise.resolve();

  constructor(tab) {
    this.tab = tab;
    this.drawer = tab.find(".drawer");
    this.preset = tab.find(".preset");
    const edit = (name, value, settled) => settled && this.#change(name, value);
    this.own = new Form(tab.find(".settings.own"), edit);
    this.sampling = new Form(tab.find(".settings.sampling"), edit);
    const usePreset = tab.reported(() => this.#change("preset", this.preset.value));
    this.preset.addEventListener("change", usePreset);
    this.actions = {
      settings: () => this.toggle(),
      template: () =>
        openTemplateEditor(tab.chat, this.template, (name) => this.#change("template", name)),
      usual: async () => {
        await tab.ensureChat();
        await call("POST", `${tab.path}/usual`);
        tab.offer("New chats will start with these settings.");
      },
    };
  }

  // Resolves once every change has been stored, so that a message sent now gets them.
  get settled() {
    return this.#changes.catch(() => {});
  }

  toggle() {
    this.drawer.hidden = !this.drawer.hidden;
    if (this.drawer.hidden) this.tab.composer.focus();
    return this.refresh();
  }

  async refresh() {
    const { chat } = this.tab;
    if (this.drawer.hidden) return;
    const query = chat ? `?${new URLSearchParams({ chat })}` : "";
    const { setup, sampling, presets } = await call("GET", `setup${query}`);
    if (chat !== this.tab.chat) return;
    this.template = setup.find((field) => field.name === "template")?.value ?? "";
    this.own.show({ "": setup });
    this.sampling.show({ "": sampling });
    fill(this.preset, [presets, chat], () =>
      ["", ...presets].map((name) => new Option(name || "No preset of its own", name)),
    );
  }

  #change(name, value) {
    const { tab } = this;
    const { chat } = tab;
    this.#changes = this.settled.then(async () => {
      if (!chat) await tab.ensureChat();
      await call("PATCH", `chats/${chat ?? tab.chat}/setup`, { name, value });
      await tab.reload();
    });
    return this.#changes;
  }
}
