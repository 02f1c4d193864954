// Puts the extensions' styles and scripts in the page. What a script finds as `inglenook` is public.

import { button, iconButton, make } from "./dom.js";
import { call, sendBytes } from "./server.js";

const running = new Map();
let chat;

export function addExtensionsTo(chatTab) {
  chat = chatTab;
  syncExtensions().catch(() => {});
}

export async function syncExtensions() {
  const all = await call("GET", "extensions");
  for (const extension of all) {
    const { name, on, fields } = extension;
    if (!on) running.get(name)?.stop();
    else if (!running.has(name)) start(extension);
    if (on) running.get(name).options = Object.fromEntries(fields.map((f) => [f.name, f.value]));
  }
  return all;
}

function start({ name, css, js, fields }) {
  const added = [make("style", "", css)];
  const ended = new AbortController();
  const listen = (type, handler) => chat.root.addEventListener(type, handler, ended);
  const newButton = (label, icon, act) => {
    const element = icon ? iconButton(icon, label) : button("plain", label);
    element.addEventListener(
      "click",
      chat.reported(() => act(element)),
    );
    added.push(element);
    return element;
  };
  const inglenook = {
    options: Object.fromEntries(fields.map((field) => [field.name, field.value])),
    send: (data) => sendBytes(`extensions/${encodeURIComponent(name)}`, data),
    type(text) {
      chat.composer.text = [chat.composer.text, text].filter(Boolean).join(" ");
      chat.composer.focus();
    },
    addComposerButton: (label, icon, act) => chat.composer.box.after(newButton(label, icon, act)),
    addReplyButton(label, icon, act) {
      const dressed = new WeakSet();
      const add = () => {
        for (const message of chat.root.querySelectorAll(".message.assistant")) {
          if (dressed.has(message)) continue;
          dressed.add(message);
          message
            .querySelector("[data-act=more]")
            .before(newButton(label, icon, () => act(message)));
        }
      };
      listen("drawn", add);
      add();
    },
    onReply: (act) =>
      listen("reply", () =>
        Promise.resolve(chat.transcript.elementOf(chat.transcript.last?.id))
          .then((it) => it && act(it))
          .catch(complain),
      ),
    stop() {
      ended.abort();
      for (const element of added) element.remove();
      running.delete(name);
    },
  };
  const complain = chat.reported((error) => {
    throw new Error(`The extension ${name} failed: ${error.message}`);
  });
  running.set(name, inglenook);
  document.head.append(added[0]);
  try {
    new Function("inglenook", js)(inglenook);
  } catch (error) {
    complain(error);
  }
}
