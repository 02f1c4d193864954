// What is attached to the message being typed: chosen, pasted or dropped, and stored at once.

import { button, make, number, onFiles } from "./dom.js";
import { address, upload } from "./server.js";

export class Attachments {
  list = [];
  chat = null;
  #uploads = Promise.resolve();

  constructor(root, { reported, onChange }) {
    this.tray = root.querySelector(".tray");
    this.onChange = onChange;
    const chooser = root.querySelector(".composer [type=file]");
    const add = (files) => {
      this.#uploads = this.#uploads.then(reported(() => this.#add(files)));
    };
    root.querySelector(".composer .attach").addEventListener("click", () => chooser.click());
    onFiles(root, chooser, add);
    root.addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData;
      // An office suite puts a picture of the text beside the text.
      if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      add([...files]);
    });
  }

  // Resolves once all that is on its way has arrived.
  get settled() {
    return this.#uploads;
  }

  show(list) {
    this.list = list;
    this.tray.replaceChildren(
      ...list.map((each) => {
        const remove = button("remove", "×");
        remove.ariaLabel = `Remove ${each.name}`;
        remove.addEventListener("click", () => this.#set(this.list.filter((it) => it !== each)));
        const element = preview(each, this.chat);
        element.append(remove);
        return element;
      }),
    );
  }

  count(counted) {
    const tokens = (each) => counted.find(({ file }) => file === each.file)?.tokens ?? each.tokens;
    if (this.list.every((each) => each.tokens === tokens(each))) return;
    this.show(this.list.map((each) => ({ ...each, tokens: tokens(each) })));
  }

  async #add(files) {
    const problems = [];
    const { chat } = this;
    for (const file of files) {
      try {
        const stored = await upload("files", file, chat ? { chat } : {});
        if (chat === this.chat || !chat) this.#set([...this.list, stored]);
      } catch (error) {
        problems.push(error.message);
      }
    }
    if (problems.length) throw new Error(problems.join(" "));
  }

  #set(list) {
    this.show(list);
    this.onChange();
  }
}

export function preview({ file, name, kind, tokens }, chat) {
  const source = address(`files/${file}?${new URLSearchParams(chat ? { chat } : {})}`);
  const face =
    kind === "text"
      ? Object.assign(make("a", "", name), { href: source, target: "_blank", dir: "auto" })
      : Object.assign(make("img", ""), { src: source, alt: name, title: name });
  const size = tokens > 0 && make("span", "quiet", `${number(tokens)} tokens`);
  return make("span", `attachment ${kind}`, face, size);
}
