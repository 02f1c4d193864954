// The list of notebooks, and what belongs to each beside its text: its settings and its past.

import { button, fill, make, onFiles } from "./dom.js";
import { Form } from "./form.js";
import { ask, askForText, openDialog, openMenu } from "./overlays.js";
import { call, download, upload } from "./server.js";
import { row } from "./sidebar.js";

const LAST = "inglenook.notebook.open";

export class NotebookList {
  #titles = new Map();

  constructor(tab) {
    this.tab = tab;
    this.drawer = tab.find(".drawer");
    this.form = new Form(tab.find(".drawer .settings"), async (name, value) => {
      await call("PATCH", tab.path, { name, value });
      tab.lookAhead();
    });
    const chooser = tab.find("[type=file]");
    const take = async (files) => {
      for (const file of files) await this.#open(await upload("notebooks/import", file));
    };
    onFiles(tab.root, chooser, tab.reported(take));
    this.actions = {
      new: async () => this.#open(await call("POST", "notebooks")),
      open: ({ dataset }) => this.#open(dataset.name),
      import: () => chooser.click(),
      manage: (pressed) => this.#manage(pressed),
      history: () => this.#showHistory(),
      settings: () => {
        this.drawer.hidden = !this.drawer.hidden;
        return this.#showSettings();
      },
    };
  }

  async openLast() {
    await this.refresh();
    const known = [sessionStorage.getItem(LAST), ...this.#titles.keys()];
    await this.#open(known.find((id) => this.#titles.has(id)) ?? (await call("POST", "notebooks")));
  }

  async refresh() {
    const titles = await call("GET", "notebooks").catch(() => [...this.#titles]);
    this.#titles = new Map(titles);
    fill(this.tab.find(".rows"), [titles, this.tab.id], () =>
      titles.map(([id, title]) =>
        Object.assign(row(id, title, "Notebook options"), {
          ariaCurrent: String(id === this.tab.id),
        }),
      ),
    );
  }

  async #open(id) {
    const { tab } = this;
    if (this.#titles.has(tab.id)) await tab.saving.now();
    await tab.load(id);
    sessionStorage.setItem(LAST, id);
    if (matchMedia("(max-width: 720px)").matches) tab.root.classList.remove("toggled");
    await Promise.all([this.refresh(), this.#showSettings()]);
  }

  async #showSettings() {
    if (!this.drawer.hidden) this.form.show({ "": await call("GET", `${this.tab.path}/setup`) });
  }

  #manage(pressed) {
    const id = pressed.dataset.name;
    const [path, title] = [`notebooks/${id}`, this.#titles.get(id)];
    const exportAs = (form) => () =>
      this.tab.saving.now().then(() => download(`${path}/as/${form}`));
    const items = {
      Rename: async () => {
        const value = await askForText("Title", title);
        if (value) await call("PATCH", path, { name: "title", value });
        await this.refresh();
      },
      "Export as .txt": exportAs("txt"),
      "Export as .md": exportAs("md"),
      Delete: async () => {
        const warning = make("p", "", "It will be gone for good, with its earlier versions.");
        if (!(await ask(`Delete “${title}”?`, { yes: "Delete" }, warning))) return;
        await call("DELETE", path);
        await (id === this.tab.id ? this.openLast() : this.refresh());
      },
    };
    openMenu(pressed, items, this.tab.reported);
  }

  async #showHistory() {
    const { tab } = this;
    const dates = await call("GET", `${tab.path}/history`);
    if (!dates.length) return openDialog("Earlier versions", make("p", "", "There are none yet."));
    const options = dates.map(
      ([at, time]) => new Option(new Date(time * 1000).toLocaleString(), at),
    );
    const version = Object.assign(make("select", "field", ...options), { ariaLabel: "Version" });
    const text = Object.assign(make("pre", ""), { tabIndex: 0, dir: "auto" });
    const restore = button("primary", "Restore this version");
    const dialog = openDialog("Earlier versions", version, text, restore);
    dialog.classList.add("wide");
    const show = dialog.reported(async () => {
      restore.disabled = true;
      text.textContent = await call("GET", `${tab.path}/history/${version.value}`);
      text.scrollTop = text.scrollHeight;
      restore.disabled = tab.generating.busy;
    });
    version.addEventListener("change", show);
    restore.addEventListener("click", () => {
      tab.rewrite(text.textContent);
      dialog.close();
    });
    await show();
  }
}
