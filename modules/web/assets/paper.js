// The sheet that a manuscript is typed on. Only a stretch of a long text is in the page, so a
// key costs the same in any text. The stretch grows as it is scrolled, and shrinks as it is typed in.

import { Backdrop } from "./backdrop.js";
import { difference } from "./manuscript.js";

const REACH = 3000;

export class Paper {
  from = 0;
  to = 0;
  #shown = "";

  constructor(scroller, takes, { onEdit, onUndo, onRedo }) {
    this.scroller = scroller;
    this.box = scroller.querySelector("textarea");
    this.backdrop = new Backdrop(scroller.querySelector(".backdrop"), takes);
    this.box.addEventListener("input", (event) => {
      this.#takeEdit(event.isComposing);
      onEdit();
    });
    this.box.addEventListener("beforeinput", (event) => {
      const act = { historyUndo: onUndo, historyRedo: onRedo }[event.inputType];
      if (act) event.preventDefault();
      act?.();
    });
    // These keys, and the menu's Select All, reach for the whole text.
    this.box.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      const isFar = /^(a|f|Home|End)$/i.test(key) || (metaKey && /^Arrow(Up|Down)$/.test(key));
      if ((ctrlKey || metaKey) && isFar) this.#cover(0, Infinity, this.caret);
    });
    this.box.addEventListener("contextmenu", () => this.#cover(0, Infinity, this.caret));
    scroller.addEventListener("scroll", () => this.#growAtEdges(), { passive: true });
  }

  get caret() {
    return this.from + this.box.selectionEnd;
  }

  get isAtEnd() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    return scrollHeight - scrollTop - clientHeight < 40;
  }

  // Shows the manuscript as it now is, with the caret at a place, in view.
  show(manuscript, caret = manuscript.text.length) {
    this.manuscript = manuscript;
    if (caret < this.from || caret > this.to || this.to > manuscript.text.length) {
      this.#frame(caret - REACH, caret + REACH);
    } else this.#frame(this.from, Math.max(this.to, caret + REACH));
    this.#fill(caret, caret);
    this.reveal(caret);
  }

  // Follows text that has been added at a place, without moving a reader who has scrolled away.
  grew(place, length) {
    if (place < this.from) this.from += length;
    const follows = this.#isInView(place);
    if (place <= this.to) this.to += length;
    this.#fill(place + length, place + length);
    if (!follows) return;
    this.#trim();
    this.reveal(place + length);
  }

  paint() {
    this.backdrop.paint(this.manuscript, this.from, this.to);
  }

  reveal(place) {
    const [{ top, bottom }, frame] = [this.rectAt(place), this.scroller.getBoundingClientRect()];
    this.scroller.scrollTop +=
      Math.max(0, bottom + 28 - frame.bottom) + Math.min(0, top - 28 - frame.top);
  }

  rectAt(place) {
    return this.backdrop.rectAt(Math.min(Math.max(place, this.from), this.to) - this.from);
  }

  #isInView(place) {
    const [{ top }, frame] = [this.rectAt(place), this.scroller.getBoundingClientRect()];
    return place >= this.from && place <= this.to && top >= frame.top && top <= frame.bottom;
  }

  #takeEdit(composing) {
    const { start, end, text } = difference(this.#shown, this.box.value, this.box.selectionEnd);
    this.manuscript.replace(this.from + start, this.from + end, { text }, "typing");
    this.#shown = this.box.value;
    this.to = this.from + this.#shown.length;
    this.paint();
    if (!composing) this.#trim();
    if (text.length > 1 || text === "\n") this.reveal(this.caret);
    this.box.scrollTop = 0;
  }

  #trim() {
    const { caret } = this;
    if (this.to - this.from > 4 * REACH) this.#cover(caret - REACH, caret + REACH, caret);
  }

  #growAtEdges() {
    if (this.from && this.scroller.scrollTop < 100) {
      this.#cover(this.from - 3 * REACH, this.to, this.from);
    } else if (this.to < this.manuscript.text.length && this.isAtEnd) {
      this.#cover(this.from, this.to + 3 * REACH, this.to);
    }
  }

  // The text at `anchor` stays where it is on the screen.
  #cover(from, to, anchor) {
    const selection = [this.box.selectionStart, this.box.selectionEnd].map((at) => this.from + at);
    const before = this.rectAt(anchor).top;
    this.#frame(from, to);
    this.#fill(...selection);
    this.scroller.scrollTop += this.rectAt(anchor).top - before;
  }

  // A stretch has whole lines, unless they are very long.
  #frame(from, to) {
    const { text } = this.manuscript;
    const edge = (place) => {
      if (place <= 0 || place >= text.length) return place <= 0 ? 0 : text.length;
      const ahead = text.slice(place - 1, place + REACH / 2);
      const gap = [ahead.indexOf("\n"), ahead.indexOf(" ")].find((at) => at >= 0);
      return place + (gap ?? Number(!text.slice(place, place + 2).isWellFormed()));
    };
    [this.from, this.to] = [edge(from), edge(to)];
  }

  #fill(start, end) {
    this.#shown = this.manuscript.text.slice(this.from, this.to);
    if (this.box.value !== this.#shown) this.box.value = this.#shown;
    this.box.setSelectionRange(Math.max(0, start - this.from), Math.max(0, end - this.from));
    this.paint();
  }
}
