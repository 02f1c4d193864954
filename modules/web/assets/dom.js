// Small ways to build and wire the page. Text always goes in as text.

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

export function button(className, label, act, name = "") {
  const element = make("button", className, label);
  element.type = "button";
  Object.assign(element.dataset, { act, name });
  return element;
}

export function line(title, text, ...buttons) {
  const words = make("div", "grow", make("strong", "", title), make("span", "quiet", text));
  return make("div", "line", words, ...buttons);
}

export function clone(template) {
  return template.content.firstElementChild.cloneNode(true);
}

export function say(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

// Returns a wrapper for handlers that shows their failure in `notice`, and clears the last one.
export function reportingTo(notice) {
  return (handler) =>
    async (...values) => {
      say(notice, "");
      try {
        await handler(...values);
      } catch (error) {
        say(notice, error.message);
      }
    };
}

// A click on <button data-act="name"> calls actions.name(button).
export function onActions(root, actions, reported) {
  root.addEventListener("click", (event) => {
    const pressed = event.target.closest("[data-act]");
    const action = actions[pressed?.dataset.act];
    if (action) reported(action)(pressed);
  });
}

// Calls back whenever the element comes into view, as when its tab is opened.
export function onShown(element, callback) {
  new IntersectionObserver((entries) => entries.at(-1).isIntersecting && callback()).observe(
    element,
  );
  window.addEventListener("focus", () => element.offsetParent && callback());
}

// Replaces a box's content only when `key` changes, so that a button is not lost in mid-click.
export function fill(box, key, build) {
  const text = JSON.stringify(key);
  if (box.dataset.key === text) return;
  box.dataset.key = text;
  box.replaceChildren(...build().filter(Boolean));
}

export function openTab(name) {
  document.getElementById(`${name}-tab-button`).click();
}

export async function copy(pressed, text) {
  await navigator.clipboard.writeText(text);
  pressed.classList.add("copied");
  setTimeout(() => pressed.classList.remove("copied"), 1200);
}

// Puts a question in a dialog. Resolves to the key of the choice that was made, or to "".
export function ask(question, choices) {
  const buttons = Object.entries({ "": "Cancel", ...choices }).map(([value, label], at) =>
    Object.assign(make("button", at === 1 ? "primary" : "plain", label), { value }),
  );
  const form = make("form", "", make("p", "", question), make("div", "actions", ...buttons));
  form.method = "dialog";
  const dialog = make("dialog", "nook", form);
  dialog.ariaLabel = question;
  document.getElementById("tabs").append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue);
    });
  });
}

// Messages mark a command with backticks.
export function withCode(text) {
  const parts = text.split("`").map((part, at) => (at % 2 ? make("code", "", part) : part));
  return make("span", "", ...parts);
}
