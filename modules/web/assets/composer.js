// The message box. What is typed is kept, for each chat, until the server has stored it.

const PAUSE_MS = 400;

export class Composer {
  #key = "";
  #sending = false;
  #timer;

  constructor(root, { send, onPause }) {
    this.box = root.querySelector(".composer textarea");
    this.sendButton = root.querySelector(".composer .send");
    this.stopButton = root.querySelector(".composer [data-act=stop]");
    this.box.addEventListener("input", () => {
      this.#changed();
      clearTimeout(this.#timer);
      this.#timer = setTimeout(onPause, PAUSE_MS);
    });
    this.box.addEventListener("keydown", (event) => {
      // Safari ends an input method's composition before its Enter arrives, as key code 229.
      const composing = event.isComposing || event.keyCode === 229;
      if (event.key !== "Enter" || composing || event.shiftKey || event.altKey) return;
      event.preventDefault();
      this.box.form.requestSubmit();
    });
    this.box.form.addEventListener("submit", async (event) => {
      event.preventDefault();
      if (this.#sending || this.sendButton.hidden || !this.box.value.trim()) return;
      this.#sending = true;
      clearTimeout(this.#timer);
      await send(this.box.value);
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
    this.box.value = localStorage.getItem(this.#key) ?? "";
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
    if (this.box.value) localStorage.setItem(this.#key, this.box.value);
    else localStorage.removeItem(this.#key);
  }
}

function draftKey(chat) {
  return `inglenook.draft.${chat ?? "new"}`;
}
