// What comes up over the page: dialogs and menus.

import { iconButton, make, reportingTo } from "./dom.js";

// The dialog leaves the page when it closes. Its `reported` shows a handler's failure in it.
export function openDialog(title, ...content) {
  const close = iconButton("close", "Close");
  const notice = Object.assign(make("p", "notice"), { hidden: true, role: "alert" });
  const header = make("div", "heading", make("h2", "", title), close);
  const dialog = make("dialog", "nook", header, ...content, notice);
  dialog.ariaLabel = title;
  dialog.reported = reportingTo(notice);
  close.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => dialog.remove());
  document.getElementById("tabs").append(dialog);
  dialog.showModal();
  return dialog;
}

// Resolves to the key of the choice that was made, or to "". The first choice is the default.
export function ask(title, choices, ...content) {
  const buttons = Object.entries({ ...choices, "": "Cancel" }).map(([value, label], at) =>
    Object.assign(make("button", at ? "plain" : "primary", label), { value }),
  );
  const form = make("form", "stack", ...content, make("div", "actions choices", ...buttons));
  form.method = "dialog";
  const dialog = openDialog(title, form);
  form.querySelector("input, button").focus();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue));
  });
}

export async function askForText(title, value = "") {
  const input = Object.assign(make("input", "field"), { value, ariaLabel: title, dir: "auto" });
  const answer = ask(title, { save: "Save" }, input);
  input.select();
  return (await answer) && input.value.trim();
}

// `items` maps a label to what it does. One that does nothing is left out.
export function openMenu(anchor, items, reported) {
  const buttons = Object.entries(items)
    .filter(([, act]) => act)
    .map(([label, act]) => {
      const item = Object.assign(make("button", "", label), { type: "button", role: "menuitem" });
      item.addEventListener("click", () => {
        menu.hidePopover();
        reported(act)();
      });
      return item;
    });
  const menu = openPopover(anchor.getBoundingClientRect(), "menu", ...buttons);
  menu.role = "menu";
  menu.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    buttons.at((buttons.indexOf(document.activeElement) + step) % buttons.length).focus();
  });
  buttons[0].focus();
}

// Below the rectangle if there is room, else above it. Esc or a click elsewhere removes it.
export function openPopover(beside, className, ...content) {
  const box = Object.assign(make("div", `nook ${className}`, ...content), { popover: "auto" });
  // Outside an open dialog, nothing can be clicked.
  (document.querySelector("dialog[open]") ?? document.getElementById("tabs")).append(box);
  box.addEventListener("toggle", (event) => event.newState === "closed" && box.remove());
  box.showPopover();
  const { offsetWidth: width, offsetHeight: height } = box;
  const fits = beside.bottom + height + 12 < innerHeight;
  box.style.top = `${fits ? beside.bottom + 4 : Math.max(8, beside.top - height - 4)}px`;
  box.style.left = `${Math.max(8, Math.min(beside.left, innerWidth - width - 8))}px`;
  return box;
}

export function overlayIsOpen() {
  return Boolean(document.querySelector("dialog[open], :popover-open"));
}
