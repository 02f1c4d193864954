// The Notebook tab: one text, saved as it is typed and continued in place.

import { onActions, onShown, openTab, reportingTo } from "./dom.js";
import { call, follow } from "./server.js";
import { showSetup } from "./setup.js";
import { describeWait, modelActions, refreshStatus, watchStatus } from "./status.js";

const UNSAVED = "inglenook.notebook.unsaved";
const ENDINGS = {
  end: "The model has finished.",
  window: "The model's window is full.",
  cancelled: "Stopped.",
};

export function mount(root) {
  new Notebook(root).start();
}

class Notebook {
  #revision = 0;
  #beforeWriting = null;
  #saving = Promise.resolve();
  #timer;

  constructor(root) {
    this.root = root;
    this.find = (selector) => root.querySelector(selector);
    this.box = this.find("textarea");
    this.reported = reportingTo(this.find(".notebook > .notice"));
  }

  start() {
    const actions = {
      ...modelActions,
      models: () => openTab("models"),
      generate: () => this.#generate(),
      stop: () => call("POST", "notebook/stop"),
      undo: () => this.#undo(),
      "keep-mine": async () => {
        this.#revision = (await call("GET", "notebook")).revision;
        await this.#send("PUT", "notebook");
      },
      "take-theirs": () => {
        forgetUnsaved(this.box.value);
        return this.#open();
      },
    };
    onActions(this.root, actions, this.reported);
    onShown(this.root, refreshStatus);
    watchStatus((status, shelf) => showSetup(this.find(".setup"), status, shelf));
    this.box.addEventListener("input", () => this.#edited());
    this.root.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.reported(actions.stop)();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !this.box.readOnly) {
        this.reported(actions.generate)();
      }
    });
    this.reported(() => this.#open())();
  }

  async #open() {
    const stored = await call("GET", "notebook");
    // Text that was typed just before the tab or the server closed comes back.
    const unsaved = JSON.parse(sessionStorage.getItem(UNSAVED) ?? localStorage.getItem(UNSAVED));
    const recovered = !stored.writing && unsaved && unsaved.text !== stored.text;
    const { text, revision } = recovered ? unsaved : stored;
    const top = this.box.scrollTop;
    this.box.value = text;
    this.box.scrollTop = top;
    this.#revision = revision;
    this.find(".conflict").hidden = true;
    this.#showWriting(stored.writing);
    if (stored.writing) this.#follow();
    if (recovered) await this.#send("PUT", "notebook");
  }

  #edited() {
    this.#beforeWriting = null;
    this.#showWriting(false);
    this.find(".state").textContent = "";
    clearTimeout(this.#timer);
    this.#timer = setTimeout(
      this.reported(() => this.#send("PUT", "notebook")),
      400,
    );
    // One copy is this tab's own, through a reload; the other outlives it, but other tabs share it.
    const unsaved = JSON.stringify({ text: this.box.value, revision: this.#revision });
    for (const storage of [sessionStorage, localStorage]) storage.setItem(UNSAVED, unsaved);
  }

  // Saves go one at a time, since each names the revision that the last one made.
  #send(method, path) {
    clearTimeout(this.#timer);
    const save = async () => {
      const text = this.box.value;
      try {
        this.#revision = await call(method, path, { text, revision: this.#revision });
      } catch (error) {
        this.find(".conflict").hidden = error.status !== 409;
        throw error;
      }
      this.find(".conflict").hidden = true;
      if (text !== this.box.value) return;
      forgetUnsaved(text);
      this.find(".state").textContent = "Saved";
    };
    this.#saving = this.#saving.then(save, save);
    return this.#saving;
  }

  async #generate() {
    this.box.readOnly = true;
    try {
      await this.#send("POST", "notebook/generate");
    } finally {
      this.box.readOnly = false;
    }
    this.#beforeWriting = this.box.value;
    this.#showWriting(true);
    this.box.scrollTop = this.box.scrollHeight;
    this.#follow();
  }

  #follow() {
    const { box } = this;
    const start = box.value.length;
    const update = ({ added, waiting, restart }) => {
      const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 40;
      box.setRangeText(added, restart ? start : box.value.length, box.value.length);
      if (atEnd) box.scrollTop = box.scrollHeight;
      this.find(".state").textContent = waiting ? describeWait(waiting) : "Writing…";
    };
    const end = async (last) => {
      update({ added: "", ...last });
      this.#showWriting(false);
      this.find(".state").textContent = ENDINGS[last.reason] ?? "";
      // What was written but could not be stored stays in view.
      const stored = await call("GET", "notebook");
      this.#revision = stored.revision;
      if (!last.problem) box.value = stored.text;
      box.focus();
      refreshStatus({ list: false });
      if (last.problem) throw new Error(last.problem);
    };
    follow("notebook/live", update, this.reported(end));
  }

  #undo() {
    this.box.value = this.#beforeWriting;
    this.#edited();
    this.box.focus();
  }

  #showWriting(writing) {
    this.box.readOnly = writing;
    this.find("[data-act=generate]").hidden = writing;
    this.find("[data-act=stop]").hidden = !writing;
    this.find("[data-act=undo]").disabled = writing || this.#beforeWriting === null;
    if (writing) this.box.focus();
  }
}

function forgetUnsaved(text) {
  sessionStorage.removeItem(UNSAVED);
  if (JSON.parse(localStorage.getItem(UNSAVED))?.text === text) localStorage.removeItem(UNSAVED);
}
