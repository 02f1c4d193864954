// The messages of one branch, and the reply that is growing at its end.

import { preview } from "./attachments.js";
import { clone, make, say } from "./dom.js";
import { follow } from "./server.js";
import { describeWait } from "./status.js";

const ENDINGS = {
  cancelled: "Stopped.",
  length: "Cut at the longest reply that Parameters allows.",
  window: "Cut because the model's window is full.",
};
const CUT_OFF = "Inglenook closed while this was being written.";
const FORGOTTEN = "The model's window is full: it no longer sees what is above";

export class Transcript {
  messages = [];
  #drawn = new Map();
  #unfollow = null;
  #pinned = true;

  constructor(root, onReplyEnd) {
    this.scroller = root.querySelector(".scroller");
    this.list = root.querySelector(".transcript");
    this.template = root.querySelector(".message-template");
    this.onReplyEnd = onReplyEnd;
    // The view follows the end of the chat until the reader scrolls up, and again from the bottom.
    let top = 0;
    this.scroller.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.scroller;
      this.#pinned =
        scrollHeight - scrollTop - clientHeight < 8 || (this.#pinned && scrollTop >= top);
      top = scrollTop;
    });
    const keepEndInView = new ResizeObserver(() => this.#pinned && this.scrollToEnd());
    keepEndInView.observe(this.list);
    keepEndInView.observe(this.scroller);
  }

  get last() {
    return this.messages.at(-1);
  }

  messageAt(element) {
    const id = Number(element.closest(".message").dataset.id);
    return this.messages.find((message) => message.id === id);
  }

  scrollToEnd() {
    this.#pinned = true;
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  show(messages) {
    this.#unfollow?.();
    this.messages = messages;
    // What has not changed keeps its element, and with it any selection in it.
    const keys = messages.map((message) => JSON.stringify(message));
    const elements = messages.map(
      (message, at) => this.#drawn.get(keys[at]) ?? this.#draw(message),
    );
    this.#drawn = new Map(keys.map((key, at) => [key, elements[at]]));
    const dropped = messages.findLast((message) => message.receipt)?.receipt.messages_dropped;
    const rows = dropped
      ? elements.toSpliced(dropped, 0, make("p", "memory", FORGOTTEN))
      : elements;
    const kept = new Set(rows);
    for (const old of [...this.list.children]) if (!kept.has(old)) old.remove();
    rows.forEach((row, at) => {
      if (this.list.children[at] !== row)
        this.list.insertBefore(row, this.list.children[at] ?? null);
    });
    if (this.last?.writing) this.#follow(this.last, elements.at(-1));
  }

  #draw({ id, role, text, html, versions, receipt, writing, attachments }) {
    const element = clone(this.template);
    const find = (selector) => element.querySelector(selector);
    element.dataset.id = id;
    element.classList.add(role);
    element.ariaBusy = String(writing);
    if (html === null) find(".body").textContent = text;
    else find(".body").innerHTML = html;

    find(".attached").append(...attachments.map(preview));

    const at = versions.indexOf(id);
    find(".versions").hidden = versions.length < 2;
    find(".count").textContent = `${at + 1}/${versions.length}`;
    find("[data-act=before]").disabled = at === 0;
    find("[data-act=after]").disabled = at === versions.length - 1;
    find("[data-act=regenerate]").hidden = role !== "assistant";

    if (role === "assistant" && !writing) {
      const problem = receipt ? receipt.problem : CUT_OFF;
      say(
        find(".ending"),
        problem ?? ENDINGS[receipt.reason] ?? (!text && "The model said nothing."),
      );
      find(".ending").classList.add(problem ? "notice" : "quiet");
    }
    if (receipt?.tokens_per_second) {
      const speed = receipt.tokens_per_second.toFixed(1);
      find(".speed").textContent = `${receipt.reply_tokens} tokens · ${speed} tok/s`;
      find(".speed").title = receipt.model;
    }
    return element;
  }

  #follow({ id }, element) {
    const body = element.querySelector(".body");
    const open = make("div", "open");
    const update = ({ settled, open: rest, waiting, restart }) => {
      if (restart) body.replaceChildren(open);
      open.insertAdjacentHTML("beforebegin", settled);
      if (waiting) open.replaceChildren(make("p", "quiet", describeWait(waiting)));
      else open.innerHTML = rest;
    };
    this.#unfollow = follow(`replies/${id}/live`, update, this.onReplyEnd);
  }
}
