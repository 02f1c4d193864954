// The message box. What is typed is kept, for each chat, until the server has stored it.

import { Attachments } from "./attachments.js";
import { isComposing } from "./dom.js";

const PAUSE_MS = 400;
// The browser writes its storage to disk, where nothing of a temporary chat may go.
const inMemory = new Map();

export class Composer {
  #chat = null;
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
      if (event.key !== "Enter" || isComposing(event) || event.shiftKey || event.altKey) return;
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

  set text(text) {
    this.box.value = text;
    this.#changed();
  }

  set writing(writing) {
    this.sendButton.hidden = writing;
    this.stopButton.hidden = !writing;
  }

  open(chat) {
    this.#chat = this.attachments.chat = chat;
    const draft = JSON.parse(inMemory.get(chat) ?? localStorage.getItem(draftKey(chat)));
    this.attachments.show(draft?.attachments ?? []);
    this.text = draft?.text ?? "";
  }

  moveTo(chat) {
    this.discard(this.#chat);
    this.#chat = this.attachments.chat = chat;
    this.#changed();
  }

  // Takes out what was sent, and carries anything typed since into the chat that it went to.
  sent(text, chat) {
    this.attachments.show([]);
    if (this.text.startsWith(text)) this.box.value = this.text.slice(text.length);
    this.moveTo(chat);
  }

  discard(chat) {
    inMemory.delete(chat);
    localStorage.removeItem(draftKey(chat));
  }

  focus() {
    this.box.focus();
  }

  #changed() {
    this.box.style.height = "auto";
    if (this.box.scrollHeight) this.box.style.height = `${this.box.scrollHeight}px`;
    const draft = JSON.stringify({ text: this.text, attachments: this.attachments.list });
    this.discard(this.#chat);
    if (!this.text && !this.attachments.list.length) return;
    try {
      if (this.#chat?.startsWith("temporary")) inMemory.set(this.#chat, draft);
      else localStorage.setItem(draftKey(this.#chat), draft);
    } catch {
      inMemory.set(this.#chat, draft); // It is larger than the browser will store.
    }
  }
}

function draftKey(chat) {
  return `inglenook.unsent.${chat ?? "new"}`;
}
