// Having the model write in a notebook: at the cursor, from another token, or several ways at once.

import { button, make } from "./dom.js";
import { openRivals } from "./rivals.js";
import { call, follow } from "./server.js";
import { describeWait } from "./status.js";

const ENDINGS = {
  end: "The model has finished.",
  window: "The model's window is full.",
  cancelled: "Stopped.",
};

export class Generating {
  busy = false;
  canFill = false;
  #unfollow = null;
  #paired = false;

  constructor(tab) {
    this.tab = tab;
    this.ways = tab.find(".ways");
    this.actions = {
      generate: () => this.#order({ at: this.place, ways: Number(this.#paired) }),
      ways: () => this.#order({ at: this.place, ways: 3 }),
      stop: () => this.busy && call("POST", `${tab.path}/stop`),
      "use-way": ({ dataset }) => this.#use(Number(dataset.name)),
      "drop-ways": () => this.#use(null),
    };
    tab.remember(".two-panes", (on) => {
      this.#paired = on;
      tab.root.classList.toggle("paired", on);
      if (!this.busy) this.#showWays(tab.saving?.aside ?? []);
    });
    const { box } = tab.paper;
    box.addEventListener("click", (event) => this.#offerRivals(event.clientX));
    box.addEventListener("keydown", (event) => {
      if (!(event.altKey && event.key === "ArrowDown")) return;
      event.preventDefault();
      this.#offerRivals().then((list) => list?.querySelector("button:enabled").focus());
    });
    for (const type of ["selectionchange", "keyup", "click"])
      box.addEventListener(type, () => this.#label());
  }

  // It goes on from the cursor, unless there is nothing but white space after that.
  get place() {
    const { paper, manuscript } = this.tab;
    const rest = manuscript.text.slice(paper.caret, paper.caret + 200);
    return rest.trim() && !this.#paired ? paper.caret : manuscript.text.length;
  }

  // Follows an order that the server is carrying out, if there is one.
  resume(order, run = Symbol()) {
    const { tab } = this;
    this.#unfollow?.();
    this.#setBusy(Boolean(order));
    this.#showWays(order?.ways ? Array(order.ways).fill({ text: "" }) : tab.saving.aside);
    if (!order) return;
    tab.manuscript.offerAt = order.at;
    const texts = [];
    const update = ({ added, waiting, restart }) => {
      tab.say(waiting ? describeWait(waiting) : "Writing…");
      added.forEach((more, at) => {
        const before = texts[at] ?? "";
        texts[at] = restart ? more : before + more;
        const text = texts[at].slice(before.length);
        if (order.ways) this.ways.children[at].firstChild.append(text);
        else if (text) this.#insert(order.at + before.length, text, run);
      });
    };
    const end = tab.reported((last) => this.#conclude(order, texts[0]?.length ?? 0, run, last));
    this.#unfollow = follow(`${tab.path}/live`, update, end);
  }

  async #order(order, prepare = () => {}) {
    const { tab } = this;
    if (this.busy) return;
    const run = Symbol();
    this.#setBusy(true);
    try {
      prepare(run);
      await tab.saving.now();
      await call("POST", `${tab.path}/generate`, { revision: tab.saving.revision, order });
    } catch (error) {
      this.#setBusy(false);
      if (order.others) tab.change(order.at, order.at, order.others.at(-1));
      tab.find(".conflict").hidden = error.status !== 409;
      throw error;
    }
    tab.saving.aside = [];
    tab.paper.show(tab.manuscript, order.at);
    this.resume(order, run);
  }

  #insert(place, text, run) {
    const { manuscript, paper } = this.tab;
    manuscript.replace(place, place, { text }, run);
    const last = manuscript.markAt(place - 1);
    const mark = { start: place, length: text.length, take: "", at: 0, others: [] };
    if (last?.take === "") last.length += text.length;
    else manuscript.marks = [...manuscript.marks, mark].sort((a, b) => a.start - b.start);
    manuscript.markSaved();
    paper.grew(place, text.length);
  }

  // The server's text is the truth: it may have more than was streamed, or an extension's changes.
  async #conclude(order, streamed, run, last) {
    const { tab } = this;
    const { manuscript, saving, paper } = tab;
    const opened = await call("GET", tab.path).finally(() => this.#setBusy(false));
    if (manuscript !== tab.manuscript) return;
    const { text, marks, revision, aside } = opened.document;
    if (!order.ways) {
      const end = order.at + streamed;
      const written = text.slice(order.at, text.length - (manuscript.text.length - end));
      if (written || streamed) manuscript.replace(order.at, end, { text: written }, run);
      manuscript.marks = marks;
      manuscript.markSaved();
      paper.grew(end, written.length - streamed);
    }
    Object.assign(saving, { revision, aside });
    this.#showWays(aside);
    tab.say(ENDINGS[last.reason] ?? "");
    tab.lookAhead();
    tab.list.refresh();
    const problems = [last.problem, ...opened.faults].filter(Boolean);
    if (problems.length) throw new Error(problems.join(" "));
  }

  #showWays(ways) {
    const card = ({ text }, at) => {
      const use = button(
        "primary",
        ways.length > 1 ? "Use this one" : "Add to the text",
        "use-way",
        at,
      );
      const drop = button("link", "Discard", "drop-ways");
      use.disabled = drop.disabled = this.busy;
      const words = Object.assign(make("p", "", text), { dir: "auto", tabIndex: 0 });
      return make(
        "div",
        "card way",
        words,
        make("div", "actions", use, at === ways.length - 1 && drop),
      );
    };
    const empty = make(
      "div",
      "card way",
      make("p", "quiet", "What the model writes appears here."),
    );
    this.ways.replaceChildren(...(ways.length ? ways.map(card) : [empty]));
    this.ways.hidden = !ways.length && !this.#paired;
  }

  // The ways that were not taken can be brought back from the first token of the one that was.
  #use(number) {
    const { tab } = this;
    const { manuscript } = tab;
    const { aside } = tab.saving;
    const at = Math.min(this.#paired ? Infinity : manuscript.offerAt, manuscript.text.length);
    const way = aside[number] ?? { text: "", marks: [] };
    tab.saving.aside = [];
    this.#showWays([]);
    tab.change(at, at, withOthers(way, aside));
    tab.paper.box.focus();
  }

  async #offerRivals(clickedX) {
    const { manuscript, paper, takes } = this.tab;
    const { selectionStart, selectionEnd } = paper.box;
    if (this.busy || selectionStart !== selectionEnd) return;
    // A click puts the cursor at the nearer end of the letter under it.
    const edge = paper.rectAt(paper.caret);
    const place = paper.caret - Number(clickedX < edge.left);
    const mark = Math.abs((clickedX ?? edge.left) - edge.left) < 20 && manuscript.markAt(place);
    const offset = mark && mark.at + place - mark.start;
    const tokens = mark ? await takes.of(mark.take) : [];
    // A token that begins in the middle of a character has no rivals, and goes with the one before.
    const under = tokens.findIndex(({ end }) => end > offset);
    const token = tokens.findLast(({ rivals }, number) => number <= under && rivals.length);
    if (!token || token.start < mark.at) return;
    const at = mark.start + token.start - mark.at;
    const end = manuscript.endOfRun(at);
    const earlier = at === mark.start ? (mark.others ?? []) : [];
    const others = [...earlier, withOthers(manuscript.way(at, end), [])];
    const cut = (run) => manuscript.replace(at, end, { text: "" }, run);
    const list = openRivals(paper.rectAt(place), token, earlier, {
      pick: this.tab.reported((it) => this.#order({ at, first_token: it.token, others }, cut)),
      bringBack: (way) => this.tab.change(at, end, withOthers(way, others)),
    });
    const close = () => list.isConnected && list.hidePopover();
    paper.box.addEventListener("beforeinput", close, { once: true });
    return list;
  }

  #setBusy(busy) {
    const { tab } = this;
    this.busy = tab.paper.box.readOnly = tab.find("[data-act=ways]").disabled = busy;
    tab.find("[data-act=generate]").hidden = busy;
    tab.find("[data-act=stop]").hidden = !busy;
    tab.say("");
    this.#label();
  }

  #label() {
    const isInside = this.tab.manuscript && this.place < this.tab.manuscript.text.length;
    const inside = this.canFill ? "Fill in here" : "Generate here";
    const generate = this.tab.find("[data-act=generate]");
    const label = isInside ? inside : "Generate";
    if (generate.textContent !== label) generate.textContent = label;
  }
}

function withOthers(way, all) {
  const others = all.filter((other) => other !== way && other.text);
  return { ...way, marks: way.marks.map((mark, at) => (at ? mark : { ...mark, others })) };
}
