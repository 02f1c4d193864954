// What lies under the notebook's text box: the same lines, coloured where the model wrote them.

import { make } from "./dom.js";

export class Backdrop {
  tinted = false;
  windowStart = 0;
  #lines = [];

  constructor(element, takes) {
    this.element = element;
    this.takes = takes;
  }

  paint(manuscript, from, to) {
    const { text, marks } = manuscript.way(from, to);
    const spans = marks.flatMap((mark) => this.#spansOf(mark));
    const line = this.windowStart - from;
    let start = 0;
    const lines = text.split("\n").map((words) => {
      const end = start + words.length;
      const own = spans
        .filter((span) => span.start < end && span.end > start)
        .map((span) => [
          Math.max(0, span.start - start),
          span.end - start,
          span.odds,
          span.forks && span.start >= start,
        ]);
      const opens = this.windowStart > 0 && line >= start && line <= end ? line - start : null;
      const key = JSON.stringify([words, own, opens]);
      start = end + 1;
      return { key, length: words.length, draw: () => drawLine(words, own, opens) };
    });
    // Only the lines that have changed are made again.
    const old = this.#lines;
    let [head, tail] = [0, 0];
    const most = Math.min(old.length, lines.length);
    while (head < most && old[head].key === lines[head].key) head++;
    while (tail < most - head && old.at(-1 - tail).key === lines.at(-1 - tail).key) tail++;
    const { children } = this.element;
    for (let count = old.length - head - tail; count > 0; count--) children[head].remove();
    const next = children[head] ?? null;
    for (const each of lines.slice(head, lines.length - tail))
      this.element.insertBefore(each.draw(), next);
    this.#lines = lines;
  }

  rectAt(offset) {
    let [row, left] = [0, offset];
    while (row < this.#lines.length - 1 && left > this.#lines[row].length)
      left -= this.#lines[row++].length + 1;
    const line = this.element.children[row] ?? this.element;
    const texts = document.createTreeWalker(line, NodeFilter.SHOW_TEXT);
    while (texts.nextNode() && left > texts.currentNode.length) left -= texts.currentNode.length;
    if (texts.currentNode === line) return line.getBoundingClientRect();
    const range = new Range();
    range.setStart(texts.currentNode, Math.min(left, texts.currentNode.length));
    return range.getClientRects()[0] ?? line.getBoundingClientRect();
  }

  #spansOf({ start, length, take, at, others }) {
    const forks = others.length > 0;
    const tokens = this.tinted && this.takes.now(take);
    if (!tokens?.length) return [{ start, end: start + length, forks }];
    return tokens
      .filter((token) => token.end > at && token.start < at + length)
      .map((token, place) => ({
        start: start + Math.max(0, token.start - at),
        end: start + Math.min(length, token.end - at),
        odds: token.chosen.before,
        forks: forks && !place,
      }));
  }
}

function drawLine(words, spans, opens) {
  const line = make("div", "");
  let done = 0;
  const add = (end, wrap = (text) => text) => {
    if (opens !== null && done <= opens && (opens < end || end >= words.length)) {
      line.append(wrap(words.slice(done, opens)), make("span", "window-start"));
      [done, opens] = [opens, null];
    }
    if (end > done) line.append(wrap(words.slice(done, end)));
    done = end;
  };
  for (const [start, end, odds, forks] of spans) {
    add(start);
    add(end, (text) => {
      const span = make("span", forks ? "written forks" : "written", text);
      if (odds !== undefined) span.style.setProperty("--odds", odds);
      return span;
    });
  }
  add(words.length);
  return line;
}
