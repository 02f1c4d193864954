// The end of one branch: its messages, the memory line, and following a reply as it grows.

import { make, number } from "./dom.js";
import { drawMessage, grow } from "./message.js";
import { follow } from "./server.js";

const FORGOTTEN = "The model no longer sees what is above, unless it is pinned";

export class Transcript {
  messages = [];
  #chat = null;
  #earlier = 0;
  #drawn = new Map();
  #unfollow = null;
  #pinned = true;
  #memory = make("p", "memory", FORGOTTEN);

  constructor(root, onReplyEnd) {
    this.scroller = root.querySelector(".scroller");
    this.list = root.querySelector(".transcript");
    this.more = root.querySelector(".earlier");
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

  get writing() {
    return this.messages.some((message) => message.writing);
  }

  messageAt(element) {
    const id = Number(element.closest(".message").dataset.id);
    return this.messages.find((message) => message.id === id);
  }

  elementOf(id) {
    return this.list.querySelector(`[data-id="${id}"]`);
  }

  scrollToEnd() {
    this.#pinned = true;
    this.scroller.scrollTop = this.scroller.scrollHeight;
  }

  reveal(id) {
    this.#pinned = false;
    this.list.querySelector(".found")?.classList.remove("found");
    this.elementOf(id)?.classList.add("found");
    this.elementOf(id)?.scrollIntoView({ block: "center" });
  }

  show(chat, { messages, earlier, speaker }) {
    this.#unfollow?.();
    const anchor = this.elementOf(this.messages[0]?.id);
    const anchorTop = anchor?.getBoundingClientRect().top;
    if (chat !== this.#chat) this.#drawn.clear();
    this.#chat = chat;
    this.#earlier = earlier;
    this.messages = messages.map(({ message, ...view }) => ({ ...message, ...view, speaker }));
    // What has not changed keeps its element, and with it any selection or edit in it.
    const keys = this.messages.map((message) => JSON.stringify(message));
    const rows = this.messages.map(
      (message, at) => this.#drawn.get(keys[at]) ?? drawMessage(this.template, message, chat),
    );
    this.#drawn = new Map(keys.map((key, at) => [key, rows[at]]));
    const kept = new Set(rows);
    const focused = document.activeElement;
    const place = [...this.list.querySelectorAll(".message")].indexOf(focused.closest(".message"));
    for (const old of [...this.list.children]) if (!kept.has(old)) old.remove();
    rows.forEach((row, at) => {
      const there = this.list.children[at];
      if (there !== row) this.list.insertBefore(row, there ?? null);
    });
    this.list.dispatchEvent(new Event("drawn", { bubbles: true }));
    if (!focused.isConnected) refocus(rows[place], focused.dataset.act);
    this.more.hidden = !earlier;
    this.more.textContent = `${number(earlier)} earlier messages`;
    this.markMemory(this.messages.findLast((m) => m.receipt?.prompt)?.receipt.messages_dropped);
    if (this.#pinned) this.scrollToEnd();
    else if (anchor?.isConnected) {
      this.scroller.scrollTop += anchor.getBoundingClientRect().top - anchorTop;
    }
    const growing = this.messages.findLast((message) => message.writing);
    if (!growing) return;
    const path = `chats/${chat}/${growing.id}/live`;
    this.#unfollow = follow(path, grow(this.elementOf(growing.id)), this.onReplyEnd);
  }

  markMemory(dropped) {
    const at = dropped - this.#earlier;
    if (!dropped || at < 0) this.#memory.remove();
    else this.list.insertBefore(this.#memory, this.elementOf(this.messages[at]?.id));
  }
}

// The keyboard stays where it was when a message gives way to another version.
function refocus(row, act) {
  const same = row?.querySelector(`[data-act="${act}"]:enabled`);
  (same ?? row?.querySelector(".versions :enabled"))?.focus({ preventScroll: true });
}
