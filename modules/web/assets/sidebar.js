// The list of chats: by date, as hits of a search, or in the bin.

import { button, fill, iconButton, make } from "./dom.js";
import { ask, askForText, openMenu } from "./overlays.js";
import { call, download } from "./server.js";

export class Sidebar {
  #chats = [];
  #binned = false;
  #pages = 1;
  #latest = 0;

  constructor(tab) {
    this.tab = tab;
    this.rows = tab.find(".sidebar .rows");
    this.search = tab.find(".sidebar [type=search]");
    this.search.addEventListener(
      "input",
      tab.reported(() => this.refresh()),
    );
    this.actions = {
      open: ({ dataset }) => tab.open(dataset.name, Number(dataset.message)),
      manage: (pressed) => this.#manage(pressed),
      bin: (pressed) => {
        this.#binned = !this.#binned;
        this.search.value = "";
        pressed.textContent = this.#binned ? "Back to chats" : "Bin";
        return this.refresh();
      },
      "more-chats": () => {
        this.#pages++;
        return this.refresh();
      },
      "empty-bin": async () => {
        const warning = make(
          "p",
          "",
          "Its chats, and all deleted messages, will be gone for good.",
        );
        if (await ask("Empty the bin?", { yes: "Empty it" }, warning)) await call("DELETE", "bin");
        await this.refresh();
      },
    };
  }

  async refresh() {
    const turn = ++this.#latest;
    const words = this.search.value.trim();
    const query = new URLSearchParams(
      words ? { words } : { binned: this.#binned, pages: this.#pages },
    );
    const found = await call("GET", `${words ? "search" : "chats"}?${query}`);
    if (turn !== this.#latest) return;
    fill(this.rows, [found, this.#binned], () => (words ? hits(found) : this.#listed(found)));
    for (const row of this.rows.querySelectorAll(".row")) {
      row.ariaCurrent = String(!words && row.firstChild.dataset.name === this.tab.chat);
    }
  }

  #listed({ temporary, chats, more }) {
    this.#chats = [...temporary, ...chats];
    const headingOf = (chat) => {
      if (this.#binned) return "In the bin for 30 days";
      if (temporary.includes(chat)) return "Temporary";
      return chat.pinned ? "Pinned" : period(chat.updated);
    };
    const rows = [...Map.groupBy(this.#chats, headingOf)].flatMap(([heading, group]) => [
      make("h2", "", heading),
      ...group.map(({ id, title }) => row(id, title, "Chat options")),
    ]);
    if (!rows.length) rows.push(make("h2", "", this.#binned ? "The bin is empty" : "No chats yet"));
    if (more) rows.push(button("link", "Show more", "more-chats"));
    return this.#binned ? [...rows, button("plain danger", "Empty the bin", "empty-bin")] : rows;
  }

  #manage(pressed) {
    const { tab } = this;
    const { id, title, pinned } = this.#chats.find((chat) => chat.id === pressed.dataset.name);
    const temporary = id.startsWith("temporary");
    const change = (values) => call("PATCH", `chats/${id}`, values).then(() => this.refresh());
    const rename = async () => {
      const typed = await askForText("Title", title);
      if (typed) await change({ title: typed });
    };
    const remove = async () => {
      await change({ binned: true });
      if (temporary) tab.composer.discard(id);
      if (id === tab.chat) await tab.open(null);
      if (!temporary) tab.offer("The chat is in the bin.", "Undo", () => change({ binned: false }));
    };
    const items = {
      Rename: rename,
      [pinned ? "Unpin" : "Pin"]: !temporary && (() => change({ pinned: !pinned })),
      "Export as Markdown": () => download(`chats/${id}/markdown`),
      [temporary ? "End this chat" : "Move to the bin"]: remove,
    };
    const restore = { Restore: () => change({ binned: false }) };
    openMenu(pressed, this.#binned ? restore : items, tab.reported);
  }
}

export function row(id, title, optionsLabel) {
  const open = Object.assign(button("title", title, "open", id), { dir: "auto" });
  const options = optionsLabel && iconButton("more", optionsLabel, "manage", id);
  return make("div", "row", open, options);
}

function hits(found) {
  if (!found.length) return [make("h2", "", "Nothing found")];
  return found.map(({ chat, title, message, excerpt }) => {
    const element = row(chat, title);
    if (!message) return element;
    const [before, hit, after] = excerpt;
    element.firstChild.dataset.message = message;
    element.firstChild.append(make("span", "quiet", before, make("mark", "", hit), after));
    return element;
  });
}

function period(seconds) {
  const then = new Date(seconds * 1000);
  const midnight = (date) => new Date(date).setHours(0, 0, 0, 0);
  const days = Math.round((midnight(Date.now()) - midnight(then)) / 86400000);
  if (days < 1) return "Today";
  if (days < 2) return "Yesterday";
  return days < 8 ? "Last week" : then.toLocaleString("en", { month: "long", year: "numeric" });
}
