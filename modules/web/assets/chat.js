// The Chat tab: which chat is open, and what each button does.

import { Composer } from "./composer.js";
import { copy, fill, onActions, onShown, openTab, reportingTo } from "./dom.js";
import { call } from "./server.js";
import { showSetup } from "./setup.js";
import { Sidebar } from "./sidebar.js";
import { loadModel, modelActions, refreshStatus, watchStatus } from "./status.js";
import { Transcript } from "./transcript.js";

export function mount(element) {
  new ChatTab(element.querySelector(".chat")).start();
}

class ChatTab {
  #chat = null;
  #facts = null;
  #latest = 0;

  constructor(root) {
    this.root = root;
    this.find = (selector) => root.querySelector(selector);
    this.reported = reportingTo(this.find(".dock > .notice"));
    this.sidebar = new Sidebar(root);
    this.composer = new Composer(root, {
      send: this.reported((text) => this.#send(text)),
      reported: this.reported,
      onPause: () => this.#readAhead(),
    });
    this.transcript = new Transcript(
      root,
      this.reported(() => Promise.all([this.#reload(), refreshStatus({ list: false })])),
    );
  }

  start() {
    const { root, reported } = this;
    onActions(root, this.#actions(), reported);
    watchStatus((status, shelf) => this.#showModel(status, shelf));
    onShown(root, () => Promise.allSettled([refreshStatus(), this.#reload()]));
    this.find(".picker").addEventListener(
      "change",
      reported((event) => loadModel(event.target.value)),
    );
    document.addEventListener("keydown", (event) => {
      if (!root.offsetParent || !this.transcript.last) return;
      if (event.key === "Escape") reported(() => this.#stop())();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !this.composer.text) {
        reported(() => this.#onMessage(this.transcript.last.id, "regenerate"))();
      }
    });
    const openAddressed = reported(() =>
      this.#open(new URLSearchParams(location.search).get("chat")),
    );
    window.addEventListener("popstate", openAddressed);
    openAddressed();
  }

  #actions() {
    const messageAt = (pressed) => this.transcript.messageAt(pressed);
    const chatAt = (pressed) => pressed.closest(".chat-row").dataset.chat;
    const step = (by) => (pressed) => {
      const { id, versions } = messageAt(pressed);
      return this.#onMessage(versions[versions.indexOf(id) + by], "show");
    };
    return {
      ...modelActions,
      models: () => openTab("models"),
      sidebar: () => this.root.classList.toggle("toggled"),
      new: () => this.#open(null),
      open: (pressed) => this.#open(chatAt(pressed)),
      delete: (pressed) => this.#delete(chatAt(pressed), pressed.parentNode.textContent.trim()),
      stop: () => this.#stop(),
      regenerate: (pressed) => this.#onMessage(messageAt(pressed).id, "regenerate"),
      before: step(-1),
      after: step(1),
      copy: (pressed) => copy(pressed, messageAt(pressed).text),
      "copy-code": (pressed) =>
        copy(pressed, pressed.closest("figure").querySelector("code").textContent),
    };
  }

  async #open(chat) {
    this.#address(chat);
    this.composer.open(chat);
    this.composer.focus();
    if (matchMedia("(max-width: 720px)").matches) this.root.classList.remove("toggled");
    await this.#reload();
    this.transcript.scrollToEnd();
  }

  #address(chat) {
    this.#chat = chat;
    const address = new URL(location);
    if (chat) address.searchParams.set("chat", chat);
    else address.searchParams.delete("chat");
    if (address.href !== location.href) history.pushState(null, "", address);
  }

  async #reload() {
    const turn = ++this.#latest;
    let messages = [];
    try {
      if (this.#chat) messages = await call("GET", `chats/${encodeURIComponent(this.#chat)}`);
    } catch (error) {
      this.composer.writing = false;
      if (error.status === 404) {
        this.#address(null);
        await this.#reload();
      }
      throw error;
    }
    if (turn !== this.#latest) return;
    this.transcript.show(messages);
    this.composer.writing = Boolean(this.transcript.last?.writing);
    this.find(".welcome").hidden = messages.length > 0;
    this.#showUsage();
    this.#readAhead();
    await this.sidebar.refresh(this.#chat);
  }

  #typed(text) {
    const attachments = this.composer.attachments.list;
    return { chat: this.#chat, parent: this.transcript.last?.id ?? null, text, attachments };
  }

  // Has the model read the chat and what is typed so far. If that fails, Send will say why.
  #readAhead() {
    if (!this.#facts || this.transcript.last?.writing) return;
    call("POST", "chats/ahead", this.#typed(this.composer.text)).catch(() => {});
  }

  async #send(text) {
    const typed = this.#typed(text);
    const chat = await call("POST", "chats", typed);
    if (this.#chat !== typed.chat) {
      this.composer.discard(typed.chat);
      return this.sidebar.refresh(this.#chat);
    }
    this.#address(chat);
    this.composer.sent(text, chat);
    this.transcript.scrollToEnd();
    await this.#reload();
  }

  async #onMessage(id, action) {
    await call("POST", `chats/${this.#chat}/${id}/${action}`);
    await this.#reload();
  }

  async #stop() {
    if (this.transcript.last?.writing)
      await call("POST", `replies/${this.transcript.last.id}/stop`);
    this.composer.focus();
  }

  async #delete(chat, title) {
    if (!confirm(`Delete “${title}” for good?`)) return;
    await call("DELETE", `chats/${chat}`);
    this.composer.discard(chat);
    await (chat === this.#chat ? this.#open(null) : this.sidebar.refresh(this.#chat));
  }

  #showModel(status, shelf) {
    const becameReady = status.facts && !this.#facts;
    this.#facts = status.facts;
    showSetup(this.find(".setup"), status, shelf);

    const inUse = status.facts || status.loading || status.resting ? status.name : "";
    const listed = shelf.models.filter((model) => !model.broken).map((model) => model.name);
    const names = [...new Set([inUse, ...listed])];
    fill(this.find(".picker"), names, () =>
      names.map((name) => Object.assign(new Option(name || "No model", name), { disabled: !name })),
    );
    this.find(".picker").value = inUse;

    this.find(".welcome h1").textContent = status.facts ? "What is on your mind?" : "Welcome in";
    this.find(".welcome p").textContent = status.facts
      ? status.facts.notes.join(" ") || "Everything that you write stays on this machine."
      : "Inglenook runs language models on this machine. Start one below, and say hello.";
    this.#showUsage();
    if (!becameReady) return;
    this.composer.focus();
    this.#readAhead();
  }

  #showUsage() {
    const receipt = this.transcript.messages.findLast((m) => m.receipt?.prompt_tokens)?.receipt;
    const used = receipt ? receipt.prompt_tokens + receipt.reply_tokens : 0;
    const facts = this.#facts;
    const tokens = [used, facts?.window].map((count) => count?.toLocaleString("en")).join(" / ");
    this.find(".usage").textContent = facts ? `${facts.number_type} · ${tokens} tokens` : "";
  }
}
