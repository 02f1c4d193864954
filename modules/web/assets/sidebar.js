// The list of chats, by date.

import { clone, make } from "./dom.js";
import { call } from "./server.js";

export class Sidebar {
  #chats = [];
  #open = null;

  constructor(root) {
    this.list = root.querySelector(".chat-list");
    this.search = root.querySelector("input[type=search]");
    this.template = root.querySelector(".chat-template");
    this.search.addEventListener("input", () => this.#draw());
  }

  async refresh(openChat) {
    this.#open = openChat;
    this.#chats = await call("GET", "chats");
    this.#draw();
  }

  #draw() {
    const wanted = this.search.value.trim().toLowerCase();
    const rows = [];
    let heading;
    for (const chat of this.#chats.filter(({ title }) => title.toLowerCase().includes(wanted))) {
      if (period(chat.updated) !== heading) {
        heading = period(chat.updated);
        rows.push(make("h2", "", heading));
      }
      const row = clone(this.template);
      row.dataset.chat = chat.id;
      row.ariaCurrent = String(chat.id === this.#open);
      row.querySelector(".title").textContent = chat.title;
      rows.push(row);
    }
    if (!rows.length) rows.push(make("h2", "", wanted ? "No title matches" : "No chats yet"));
    this.list.replaceChildren(...rows);
  }
}

function period(seconds) {
  const midnight = (date) => date.setHours(0, 0, 0, 0);
  const days = Math.round((midnight(new Date()) - midnight(new Date(seconds * 1000))) / 86400000);
  if (days < 1) return "Today";
  if (days < 2) return "Yesterday";
  return days < 8 ? "Last week" : "Earlier";
}
