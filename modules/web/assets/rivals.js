// The odds of generated tokens, and the list that opens on one of them.

import { make } from "./dom.js";
import { openPopover } from "./overlays.js";
import { call } from "./server.js";

export class Takes {
  #asked = new Map();
  #known = new Map();

  constructor(onArrival) {
    this.onArrival = onArrival;
  }

  // Its tokens if they are here. Otherwise they are fetched, and `onArrival` is called.
  now(take) {
    if (take && !this.#asked.has(take)) this.of(take).then(this.onArrival);
    return this.#known.get(take);
  }

  of(take) {
    if (!this.#asked.has(take)) this.#asked.set(take, this.#fetch(take));
    return this.#asked.get(take);
  }

  async #fetch(take) {
    const rows = await call("GET", `${this.path}/takes/${take}`).catch(() => []);
    const option = ([token, text, before, after]) => ({ token, text, before, after });
    let end = 0;
    const tokens = rows.map(([added, chosen, rivals]) => {
      end += added.length;
      return { start: end - added.length, end, chosen: option(chosen), rivals: rivals.map(option) };
    });
    this.#known.set(take, tokens);
    return tokens;
  }
}

// `others` are earlier continuations from the same place. The text box keeps the focus until Tab.
export function openRivals(beside, { chosen, rivals }, others, { pick, bringBack }) {
  const choice = (act, ...cells) => {
    const row = make("button", "", ...cells.map((cell) => make("span", "", cell)));
    row.type = "button";
    row.addEventListener("click", () => {
      box.hidePopover();
      act();
    });
    return row;
  };
  const listed = rivals.some(({ token }) => token === chosen.token) ? rivals : [...rivals, chosen];
  const rows = listed.map((option) => {
    const cells = [spelled(option.text), percent(option.before), percent(option.after)];
    const row = choice(() => pick(option), ...cells);
    row.ariaCurrent = String(option.token === chosen.token);
    row.disabled = !option.text;
    return row;
  });
  const heading = (...cells) =>
    make("div", "columns quiet", ...cells.map((c) => make("span", "", c)));
  const box = openPopover(
    beside,
    "rivals",
    heading("Go on from here with", "Model", "Sampled"),
    ...rows,
    others.length > 0 && heading("Or bring back"),
    ...others.map((way) => choice(() => bringBack(way), spelled(way.text.slice(0, 80)))),
  );
  return box;
}

export function spelled(text) {
  return text
    ? text.replaceAll("\n", "↵").replace(/^ +$/, (gap) => "␣".repeat(gap.length))
    : "(the end)";
}

export function percent(share) {
  return share ? `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%` : "–";
}
