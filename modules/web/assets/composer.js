// The message box. What is typed is kept, for each chat, until the server has stored it.

import { Attachments } from "./attachments.js";

const PAUSE_MS = 400;

export class Composer {
  #key = "";
  #sending = false;
  #timer;

  constructor(root, { send, reported, onPause }) {
    this.box = root.querySelector(".composer textarea");
    this.sendButton = root.querySelector(".composer .send");
    this.stopButton = root.querySelector(".composer [data-act=stop]");
    const onChange = () => {
      this.#changed();
      clearTimeout(this.#timer);
      this.#timer = setTimeout(onPause, PAUSE_MS);
    };
    this.attachments = new Attachments(root, { reported, onChange });
    this.box.addEventListener("input", onChange);
    this.box.addEventListener("keydown", (event) => {
      // Safari ends an input method's composition before its Enter arrives, as key code 229.
      const composing = event.isComposing || event.keyCode === 229;
      if (event.key !== "Enter" || composing || event.shiftKey || event.altKey) return;
      event.preventDefault();
      this.box.form.requestSubmit();
    });
    this.box.form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (this.#sending || this.sendButton.hidden) return;
      this.#sending = true;
      await this.attachments.settled;
      clearTimeout(this.#timer);
      if (this.box.value.trim() || this.attachments.list.length) await send(this.box.value);
      this.#sending = false;
    });
  }

  get text() {
    return this.box.value;
  }

  set writing(writing) {
    this.sendButton.hidden = writing;
    this.stopButton.hidden = !writing;
  }

  open(chat) {
    this.#key = draftKey(chat);
    const draft = JSON.parse(localStorage.getItem(this.#key));
    this.box.value = draft?.text ?? "";
    this.attachments.show(draft?.attachments ?? []);
    this.#changed();
  }

  // Takes out what was sent, and carries anything typed since into the chat that it went to.
  sent(text, chat) {
    const rest = this.box.value.startsWith(text)
      ? this.box.value.slice(text.length)
      : this.box.value;
    localStorage.removeItem(this.#key);
    this.open(chat);
    this.box.value = rest;
    this.#changed();
  }

  discard(chat) {
    localStorage.removeItem(draftKey(chat));
  }

  focus() {
    this.box.focus();
  }

  #changed() {
    this.box.style.height = "auto";
    if (this.box.scrollHeight) this.box.style.height = `${this.box.scrollHeight}px`;
    const draft = { text: this.box.value, attachments: this.attachments.list };
    if (draft.text || draft.attachments.length)
      localStorage.setItem(this.#key, JSON.stringify(draft));
    else localStorage.removeItem(this.#key);
  }
}

function draftKey(chat) {
  return `inglenook.unsent.${chat ?? "new"}`;
}
