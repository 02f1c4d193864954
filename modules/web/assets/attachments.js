// What is attached to the message being typed: chosen, pasted or dropped, and stored at once.

import { button, make } from "./dom.js";
import { upload } from "./server.js";

export class Attachments {
  list = [];
  #uploads = Promise.resolve();

  constructor(root, { reported, onChange }) {
    this.tray = root.querySelector(".tray");
    this.onChange = onChange;
    const chooser = root.querySelector(".composer [type=file]");
    const add = (files) => {
      this.#uploads = this.#uploads.then(reported(() => this.#add(files)));
    };
    root.querySelector(".composer .attach").addEventListener("click", () => chooser.click());
    chooser.addEventListener("change", () => {
      add([...chooser.files]);
      chooser.value = "";
    });
    root.addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData;
      // An office suite puts a picture of the text beside the text.
      if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      add([...files]);
    });
    for (const type of ["dragover", "drop"]) {
      root.addEventListener(type, (event) => {
        if (!event.dataTransfer.types.includes("Files")) return;
        event.preventDefault();
        if (type === "drop") add([...event.dataTransfer.files]);
      });
    }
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
        return make("span", "attachment", preview(each), remove);
      }),
    );
  }

  async #add(files) {
    const problems = [];
    for (const file of files) {
      try {
        const stored = await upload(`files?name=${encodeURIComponent(file.name)}`, file);
        this.#set([...this.list, stored]);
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

export function preview({ file, name }) {
  return Object.assign(make("img", ""), { src: `/ui/files/${file}`, alt: name, title: name });
}
