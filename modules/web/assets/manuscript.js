// A notebook's text and the marks on what was generated, with undo. It knows nothing of the page.

const TYPING_MS = 1000;
const MOST_UNDOS = 500;

export class Manuscript {
  #undos = [];
  #redos = [];
  // Where the continuations on offer would go. It moves with the text around it.
  offerAt = Infinity;

  constructor(text = "", marks = []) {
    this.text = text;
    this.marks = marks;
    this.markSaved();
  }

  get canUndo() {
    return this.#undos.length > 0;
  }

  get canRedo() {
    return this.#redos.length > 0;
  }

  // All that has changed lies between the first `head` and the last `tail` units.
  get unsaved() {
    if (this.head === Infinity) return null;
    const middle = this.text.slice(this.head, this.text.length - this.tail);
    return { head: this.head, middle, tail: this.tail, marks: this.marks };
  }

  markSaved() {
    this.head = this.tail = Infinity;
  }

  markUnsaved({ head, tail }) {
    this.head = Math.min(this.head, head);
    this.tail = Math.min(this.tail, tail);
  }

  // Puts a way, which is a text with its marks, in place of a stretch. Changes of one `run` that
  // touch are undone together: "typing" while it comes quickly, and any other run always.
  replace(start, end, way, run = null) {
    const step = { start, old: this.way(start, end), length: way.text.length, run, at: Date.now() };
    const before = this.marks;
    this.#splice(start, end, way);
    const last = this.#undos.at(-1);
    const goesOn = run && last?.run === run && (run !== "typing" || step.at - last.at < TYPING_MS);
    if (goesOn && start >= last.start && end <= last.start + last.length) {
      Object.assign(last, { length: last.length - (end - start) + step.length, at: step.at });
    } else this.#undos = [...this.#undos.slice(-MOST_UNDOS), { ...step, marks: before }];
    this.#redos = [];
  }

  // Each returns where the change ends.
  undo() {
    return this.#reverse(this.#undos, this.#redos);
  }

  redo() {
    return this.#reverse(this.#redos, this.#undos);
  }

  way(start, end) {
    const marks = this.marks.flatMap((mark) => part(mark, start, end, -start));
    return { text: this.text.slice(start, end), marks };
  }

  markAt(place) {
    return this.marks.find(({ start, length }) => start <= place && place < start + length);
  }

  // Where the generated text that runs on from this place gives way to typed text.
  endOfRun(place) {
    const reach = (end, { start, length }) => (start <= end ? Math.max(end, start + length) : end);
    return this.marks.reduce(reach, place);
  }

  #reverse(from, to) {
    if (!from.length) return null;
    const { start, old, length, marks } = from.pop();
    to.push({
      start,
      old: this.way(start, start + length),
      length: old.text.length,
      marks: this.marks,
    });
    this.#splice(start, start + length, old);
    this.marks = marks;
    return start + old.text.length;
  }

  #splice(start, end, { text, marks = [] }) {
    this.markUnsaved({ head: start, tail: this.text.length - end });
    const shift = text.length - (end - start);
    this.text = this.text.slice(0, start) + text + this.text.slice(end);
    if (start <= this.offerAt) this.offerAt = Math.max(this.offerAt, end) + shift;
    this.marks = [
      ...this.marks.flatMap((mark) => part(mark, 0, start, 0)),
      ...marks.flatMap((mark) => part(mark, 0, Infinity, start)),
      ...this.marks.flatMap((mark) => part(mark, end, Infinity, shift)),
    ];
  }
}

// The smallest change that makes one text of another. It splits no surrogate pair.
export function difference(old, now, caret = 0) {
  const isSecondHalf = (text, at) => (text.charCodeAt(at) & 0xfc00) === 0xdc00;
  let [head, tail] = [0, 0];
  const most = Math.min(old.length, now.length);
  while (tail < Math.min(most, now.length - caret) && old.at(-1 - tail) === now.at(-1 - tail))
    tail++;
  if (tail && isSecondHalf(now, now.length - tail)) tail--;
  while (head < most - tail && old[head] === now[head]) head++;
  if (head && (isSecondHalf(now, head) || isSecondHalf(old, head))) head--;
  return { start: head, end: old.length - tail, text: now.slice(head, now.length - tail) };
}

// What there is of a mark between two places, moved by `shift`.
function part(mark, from, to, shift) {
  const [start, end] = [Math.max(mark.start, from), Math.min(mark.start + mark.length, to)];
  if (start >= end) return [];
  const cut = start - mark.start;
  const others = cut ? [] : (mark.others ?? []);
  return [
    { start: start + shift, length: end - start, take: mark.take, at: mark.at + cut, others },
  ];
}
