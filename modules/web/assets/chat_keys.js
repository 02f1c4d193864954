// The Chat tab's keys, which are text-generation-webui's.

import { factsList, isComposing } from "./dom.js";
import { openPopover, overlayIsOpen } from "./overlays.js";

// `run` gets the tab and its last message. `idle` keys yield to a box that has text in it.
const KEYS = {
  Enter: { does: "Send" },
  "Shift+Enter": { does: "New line" },
  Escape: { does: "Stop", run: (tab) => tab.stop() },
  "Ctrl+Enter": {
    does: "Regenerate",
    idle: true,
    run: (tab, last) => last && tab.messages.regenerate(last),
  },
  "Alt+Enter": { does: "Continue", run: (tab, last) => last && tab.messages.continue(last) },
  ArrowLeft: {
    does: "Previous version",
    idle: true,
    run: (tab, last) => last && tab.messages.step(last, -1),
  },
  ArrowRight: { does: "Next version, or a new one", idle: true, run: nextVersion },
  "Ctrl+Shift+Backspace": {
    does: "Delete the last message",
    run: (tab, last) => last && tab.messages.delete(last),
  },
  "Ctrl+Shift+M": { does: "Write my message for me", run: (tab) => tab.drafting.impersonate() },
  "Ctrl+Shift+K": {
    does: "Copy the last message to the box",
    run(tab, last) {
      tab.composer.text += last?.text ?? "";
    },
  },
  "Ctrl+Shift+L": {
    does: "Replace it with what is in the box",
    async run(tab, last) {
      if (!last) return;
      await tab.messages.replace(last, tab.composer.text);
      tab.composer.text = "";
    },
  },
  "Ctrl+S": { does: "Show or hide the chat's settings", run: (tab) => tab.settings.toggle() },
};

export function listenForKeys(tab) {
  document.addEventListener("keydown", (event) => {
    if (!tab.root.offsetParent || isComposing(event) || overlayIsOpen()) return;
    const inBox = event.target === tab.composer.box;
    const elsewhere = !inBox && event.target.closest("input, textarea, select, pre, [role=tab]");
    const idle = !elsewhere && !(inBox && tab.composer.text);
    if (event.key === "?" && idle) showKeys(tab.composer.box.form);
    const key = KEYS[nameOf(event)];
    const inField = !inBox && event.target.matches("input, textarea");
    if (inField && key !== KEYS["Ctrl+S"]) return;
    if (!key?.run || (key.idle && !idle) || event.repeat) return;
    event.preventDefault();
    tab.reported(key.run)(tab, tab.transcript.last);
  });
}

// It takes no focus, and goes with the next key, since a message may well be just "?".
export function showKeys(composer) {
  const shown = { Escape: "Esc", ArrowLeft: "←", ArrowRight: "→" };
  const rows = Object.entries(KEYS).map(([name, { does }]) => [shown[name] ?? name, does]);
  const list = factsList(Object.fromEntries(rows));
  const box = openPopover(composer.getBoundingClientRect(), "keys", list);
  const hide = () => box.isConnected && box.hidePopover();
  document.addEventListener("keydown", hide, { once: true, capture: true });
}

function nameOf({ key = "", ctrlKey, metaKey, altKey, shiftKey }) {
  const held = [(ctrlKey || metaKey) && "Ctrl", altKey && "Alt", shiftKey && "Shift"];
  return [...held.filter(Boolean), key.length === 1 ? key.toUpperCase() : key].join("+");
}

function nextVersion(tab, last) {
  if (!last || last.writing) return;
  if (last.versions.at(-1) !== last.id) return tab.messages.step(last, 1);
  if (last.role === "assistant") return tab.messages.regenerate(last);
}
