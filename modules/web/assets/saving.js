// Getting a manuscript's changes to the server, and keeping them in the browser until then.

import { call } from "./server.js";

const PAUSE_MS = 400;

export class Saving {
  revision = 0;
  aside = [];
  #queue = Promise.resolve();
  #sending = null;
  #timer;

  constructor(id, manuscript, { reported, onSaved, onConflict }) {
    Object.assign(this, { id, manuscript, reported, onSaved, onConflict });
    this.key = `inglenook.notebook.${id}`;
  }

  soon() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(
      this.reported(() => this.now()),
      PAUSE_MS,
    );
    this.#keep();
  }

  // Saves go one at a time, since each names the revision that the last one made.
  now() {
    clearTimeout(this.#timer);
    const save = () => this.#save();
    this.#queue = this.#queue.then(save, save);
    return this.#queue;
  }

  // Puts back what was typed just before the tab or the server closed. If the text has changed
  // since, the words go in where they were typed, and nothing is taken out.
  recover() {
    const edit = JSON.parse(sessionStorage.getItem(this.key) ?? localStorage.getItem(this.key));
    if (!edit) return false;
    const { manuscript } = this;
    const { text } = manuscript;
    const start = Math.min(edit.head, text.length);
    const wasReceived = edit.revision + 1 === this.revision && edit.sentLength === text.length;
    const isCurrent = edit.revision === this.revision || wasReceived;
    if (isCurrent || !text.startsWith(edit.middle, start)) {
      manuscript.replace(start, isCurrent ? text.length - edit.tail : start, { text: edit.middle });
    }
    this.forget();
    return Boolean(manuscript.unsaved);
  }

  forget() {
    clearTimeout(this.#timer);
    for (const storage of [sessionStorage, localStorage]) storage.removeItem(this.key);
  }

  async #save() {
    const { manuscript, revision, aside } = this;
    const edit = manuscript.unsaved;
    if (!edit) return;
    this.#sending = { ...edit, length: manuscript.text.length };
    manuscript.markSaved();
    try {
      const offer = { aside, aside_at: Math.min(manuscript.offerAt, manuscript.text.length) };
      this.revision = await call("PUT", `notebooks/${this.id}`, { ...edit, ...offer, revision });
    } catch (error) {
      manuscript.markUnsaved(edit);
      if (error.status === 409) this.onConflict();
      throw error;
    } finally {
      this.#sending = null;
    }
    if (manuscript.unsaved) return this.#keep();
    this.forget();
    this.onSaved();
  }

  // One copy is this tab's own, through a reload; the other outlives it, but other tabs share it.
  #keep() {
    const { text, ...ours } = this.manuscript;
    const [head, tail] = ["head", "tail"].map((end) =>
      Math.min(ours[end], this.#sending?.[end] ?? Infinity),
    );
    if (head === Infinity) return;
    const edit = {
      head,
      tail,
      middle: text.slice(head, text.length - tail),
      revision: this.revision,
      sentLength: this.#sending?.length,
    };
    try {
      for (const each of [sessionStorage, localStorage])
        each.setItem(this.key, JSON.stringify(edit));
    } catch {
      // It is larger than the browser will store. The save is a moment away.
    }
  }
}
