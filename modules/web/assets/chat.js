// The Chat tab: which chat is open, and how its parts are wired together.

import { listenForKeys, showKeys } from "./chat_keys.js";
import { ChatSettings } from "./chat_settings.js";
import { Composer } from "./composer.js";
import { button, dress, onActions, onShown, reportingTo, say } from "./dom.js";
import { Drafting } from "./drafting.js";
import { addExtensionsTo } from "./extension_host.js";
import { messageActions } from "./message_actions.js";
import { showModel } from "./model_picker.js";
import { openMoving } from "./moving.js";
import { call } from "./server.js";
import { Sidebar } from "./sidebar.js";
import { loadModel, modelActions, refreshStatus, watchStatus } from "./status.js";
import { centreOpenedTabs, openTab } from "./tabs.js";
import { Transcript } from "./transcript.js";

const PAGE = 30;

export function mount(element) {
  centreOpenedTabs();
  new ChatTab(dress(element.querySelector(".chat"))).start();
}

class ChatTab {
  chat = null;
  facts = null;
  #latest = 0;

  constructor(root) {
    this.root = root;
    this.find = (selector) => root.querySelector(selector);
    this.reported = reportingTo(this.find(".dock > .notice"));
    this.sidebar = new Sidebar(this);
    this.settings = new ChatSettings(this);
    this.drafting = new Drafting(this);
    this.composer = new Composer(root, {
      send: this.reported((text) => this.drafting.send(text)),
      reported: this.reported,
      onPause: () => this.drafting.lookAhead(),
    });
    this.transcript = new Transcript(
      root,
      this.reported(async () => {
        await Promise.all([this.reload(), refreshStatus({ list: false })]);
        root.dispatchEvent(new Event("reply"));
      }),
    );
    this.messages = messageActions(this);
  }

  start() {
    const { root, reported } = this;
    onActions(root, this.#actions(), reported);
    listenForKeys(this);
    addExtensionsTo(this);
    watchStatus((status, shelf) => this.#modelChanged(status, shelf));
    onShown(root, () => Promise.allSettled([refreshStatus(), this.reload()]));
    const loadPicked = reported((event) => loadModel(event.target.value));
    this.find(".picker").addEventListener("change", loadPicked);
    const earlier = this.find(".earlier");
    new IntersectionObserver((seen) => seen.at(-1).isIntersecting && earlier.click()).observe(
      earlier,
    );
    const openAddressed = reported(() =>
      this.open(new URLSearchParams(location.search).get("chat")),
    );
    window.addEventListener("popstate", openAddressed);
    openAddressed();
  }

  get path() {
    return `chats/${encodeURIComponent(this.chat)}`;
  }

  // With a message's id, it switches to that message's branch and scrolls there.
  async open(chat, message) {
    this.drafting.leave();
    this.address(chat);
    this.composer.open(chat);
    this.composer.focus();
    this.find(".toast").hidden = true;
    if (matchMedia("(max-width: 720px)").matches) this.root.classList.remove("toggled");
    if (message) await call("POST", `${this.path}/${message}/show`);
    this.transcript.scrollToEnd();
    await this.reload({ since: message ?? "" });
    if (message) this.transcript.reveal(message);
  }

  address(chat) {
    this.chat = chat;
    this.find(".temporary").hidden = !chat?.startsWith("temporary");
    const address = new URL(location);
    if (chat) address.searchParams.set("chat", chat);
    else address.searchParams.delete("chat");
    if (address.href !== location.href) history.pushState(null, "", address);
  }

  // A chat is made with its first message, or as soon as it needs an id for something else.
  async ensureChat() {
    if (this.chat) return;
    this.address(await call("POST", "chats", {}));
    this.composer.moveTo(this.chat);
    await this.reload();
  }

  async reload({ count = PAGE, since = this.transcript.messages[0]?.id } = {}) {
    const turn = ++this.#latest;
    let opened = { messages: [], earlier: 0 };
    try {
      const from = since ? `&since=${since}` : "";
      if (this.chat) opened = await call("GET", `${this.path}?count=${count}${from}`);
    } catch (error) {
      this.composer.writing = false;
      if (error.status === 404 && turn === this.#latest) await this.#replaceLost();
      throw error;
    }
    if (turn !== this.#latest) return;
    this.transcript.show(this.chat, opened);
    this.composer.writing = this.transcript.writing || this.drafting.suggesting;
    this.find(".welcome").hidden = opened.messages.length > 0;
    if (opened.binned) this.offer("This chat is in the bin.", "Restore", this.#restorer());
    this.drafting.lookAhead();
    await Promise.all([this.sidebar.refresh(), this.settings.refresh()]);
  }

  offer(text, label, act) {
    const toast = this.find(".toast");
    const accept = button("link", label);
    const accepted = this.reported(() => {
      toast.hidden = true;
      return act();
    });
    accept.addEventListener("click", accepted);
    say(toast, text);
    if (label) toast.append(accept);
  }

  async stop() {
    if (this.chat) await call("POST", `${this.path}/stop`);
    this.composer.focus();
  }

  // What was typed moves to a new chat of the same kind.
  async #replaceLost() {
    const [lost, { text }] = [this.chat, this.composer];
    const temporary = lost.startsWith("temporary");
    await this.open(temporary ? await call("POST", "chats", { temporary }) : null);
    this.composer.text = [this.composer.text, text].filter(Boolean).join("\n");
    this.composer.discard(lost);
  }

  #restorer() {
    const { path } = this;
    return () => call("PATCH", path, { binned: false }).then(() => this.reload());
  }

  #actions() {
    return {
      ...modelActions,
      ...this.messages.buttons,
      ...this.sidebar.actions,
      ...this.settings.actions,
      models: () => openTab("models"),
      sidebar: () => this.root.classList.toggle("toggled"),
      new: () => this.open(null),
      temporary: async () => this.open(await call("POST", "chats", { temporary: true })),
      earlier: () => this.reload({ count: this.transcript.messages.length + 2 * PAGE }),
      moving: () => openMoving(() => this.sidebar.refresh()),
      ways: (pressed) => this.drafting.openWays(pressed),
      keys: () => showKeys(this.find(".composer")),
      stop: () => this.stop(),
    };
  }

  #modelChanged(status, shelf) {
    const becameReady = status.facts && !this.facts;
    this.facts = status.facts;
    showModel(this.root, status, shelf);
    if (!becameReady) return;
    if (document.activeElement === document.body) this.composer.focus();
    this.drafting.lookAhead();
    // Not `reported`, which would clear a failure that the user has yet to read.
    this.settings.refresh().catch(() => null);
  }
}
