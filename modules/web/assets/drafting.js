// The next message: what it would cost, having the model suggest it, and sending it.

import { number, say } from "./dom.js";
import { openMenu } from "./overlays.js";
import { call, follow } from "./server.js";

export class Drafting {
  #latest = 0;
  #unfollow = null;

  constructor(tab) {
    this.tab = tab;
    this.startRow = tab.find(".start");
  }

  get suggesting() {
    return Boolean(this.#unfollow);
  }

  get start() {
    return this.startRow.hidden ? "" : this.startRow.querySelector("input").value;
  }

  openWays(anchor) {
    const toggle = () => {
      this.startRow.hidden = !this.startRow.hidden;
      this.startRow.querySelector("input").focus();
    };
    const label = this.startRow.hidden ? "Start the reply with…" : "Let the reply start freely";
    const items = { "Write my message for me": () => this.impersonate(), [label]: toggle };
    openMenu(anchor, items, this.tab.reported);
  }

  // The server also has the model read the prompt, so that sending it costs no wait.
  async lookAhead() {
    const { tab } = this;
    const turn = ++this.#latest;
    if (!tab.facts || tab.transcript.writing || this.suggesting) return;
    const outlook = await call("POST", "ahead", this.#typed()).catch(() => null);
    if (!outlook || !tab.facts || turn !== this.#latest) return;
    const { window } = tab.facts;
    const meter = tab.find(".context");
    meter.hidden = false;
    meter.firstChild.value = outlook.tokens / window;
    meter.lastChild.textContent = `${number(outlook.tokens)} / ${number(window)} tokens`;
    say(tab.find(".outlook"), tab.find(".dock > .notice").hidden && outlook.problem);
    tab.transcript.markMemory(outlook.dropped);
    tab.composer.attachments.count(outlook.attachments);
  }

  async send(text) {
    const { tab } = this;
    await tab.settings.settled;
    const typed = this.#typed();
    this.#latest++;
    tab.find(".toast").hidden = tab.find(".outlook").hidden = true;
    const chat = await call("POST", "send", { ...typed, text, start: this.start });
    if (tab.chat !== typed.chat) {
      tab.composer.discard(typed.chat);
      return tab.sidebar.refresh();
    }
    tab.address(chat);
    tab.composer.sent(text, chat);
    tab.transcript.scrollToEnd();
    await tab.reload();
  }

  async impersonate() {
    const { tab } = this;
    if (tab.transcript.writing || this.suggesting) return;
    await tab.ensureChat();
    await call("POST", `${tab.path}/impersonate`, this.#typed());
    const show = ({ text }) => {
      if (text !== undefined) tab.composer.text = text;
    };
    const end = tab.reported((last) => {
      this.leave();
      show(last);
      this.lookAhead();
      if (last.problem) throw new Error(last.problem);
    });
    tab.composer.writing = tab.composer.box.readOnly = true;
    this.#unfollow = follow(`${tab.path}/0/live`, show, end);
  }

  leave() {
    this.#unfollow?.();
    this.#unfollow = null;
    this.tab.composer.writing = this.tab.composer.box.readOnly = false;
  }

  #typed() {
    const { chat, transcript, composer } = this.tab;
    const parent = transcript.last?.id ?? null;
    return { chat, parent, text: composer.text, attachments: composer.attachments.list };
  }
}
