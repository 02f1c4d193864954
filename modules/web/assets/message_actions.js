// What can be done to a message, for its buttons and for the keys.

import { copy } from "./dom.js";
import { edit } from "./message.js";
import { openMenu } from "./overlays.js";
import { openReceipt } from "./receipt.js";
import { call } from "./server.js";

export function messageActions(tab) {
  const post = async (id, action, body = {}, path = tab.path) => {
    await call("POST", `${path}/${id}/${action}`, body);
    await tab.reload();
  };
  const acts = {
    regenerate: ({ id }) => post(id, "regenerate", { start: tab.drafting.start }),
    continue: ({ id }) => post(id, "continue"),
    replace: ({ id }, text, answer = false) => post(id, "edit", { text, answer }),
    step({ id, versions }, by) {
      const other = versions[versions.indexOf(id) + by];
      return other && post(other, "show");
    },
    async delete({ id }) {
      const { path } = tab;
      await post(id, "delete");
      tab.offer("The message was deleted.", "Undo", () => post(id, "delete", { on: false }, path));
      tab.composer.focus();
    },
    edit(message) {
      const save = tab.reported(async (text, answer, editor) => {
        if (answer || text !== message.text) await acts.replace(message, text, answer);
        editor.remove();
        tab.composer.focus();
      });
      edit(tab.transcript.elementOf(message.id), message, save);
    },
  };
  const more = (message, pressed) => {
    const { id, role, pinned } = message;
    const isLast = message === tab.transcript.last;
    const items = {
      Continue: isLast && role === "assistant" && (() => acts.continue(message)),
      Answer: isLast && role === "user" && (() => acts.regenerate(message)),
      [pinned ? "Unpin" : "Pin in view of the model"]: () => post(id, "pin", { on: !pinned }),
      "Fork into a new chat": async () => tab.open(await call("POST", `${tab.path}/${id}/fork`)),
      Delete: () => acts.delete(message),
    };
    openMenu(pressed, items, tab.reported);
  };
  const on = (act) => (pressed) => act(tab.transcript.messageAt(pressed), pressed);
  const buttons = {
    regenerate: on(acts.regenerate),
    continue: on(acts.continue),
    edit: on(acts.edit),
    before: on((message) => acts.step(message, -1)),
    after: on((message) => acts.step(message, 1)),
    more: on(more),
    copy: on((message, pressed) => copy(pressed, message.text)),
    "copy-code": (pressed) =>
      copy(pressed, pressed.closest("figure").querySelector("code").textContent),
    receipt: on((message) =>
      openReceipt(tab.path, message, () => post(message.id, "regenerate", { same: true })),
    ),
  };
  return { ...acts, buttons };
}
