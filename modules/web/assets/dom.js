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
  if (act) Object.assign(element.dataset, { act, name });
  return element;
}

export function iconButton(icon, label, act, name) {
  const element = button("", "", act, name);
  Object.assign(element, { ariaLabel: label }).dataset.icon = icon;
  return withIcon(element);
}

// Gives each <button data-icon> of a panel, its templates included, its picture and its tip.
export function dress(root) {
  for (const each of root.querySelectorAll("[data-icon]")) withIcon(each);
  for (const template of root.querySelectorAll("template")) dress(template.content);
  return root;
}

function withIcon(element) {
  const source = new URL(`icons.svg#${element.dataset.icon}`, import.meta.url);
  element.innerHTML = `<svg aria-hidden="true"><use href="${source}"></use></svg>`;
  element.title = element.ariaLabel;
  element.classList.add("icon");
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
  element.textContent = text || "";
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

export async function copy(pressed, text) {
  await navigator.clipboard.writeText(text);
  pressed.classList.add("copied");
  setTimeout(() => pressed.classList.remove("copied"), 1200);
}

// Calls back with files that are chosen in `chooser` or dropped on `zone`.
export function onFiles(zone, chooser, take) {
  chooser.addEventListener("change", () => {
    take([...chooser.files]);
    chooser.value = "";
  });
  for (const type of ["dragover", "drop"]) {
    zone.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      if (type === "drop") take([...event.dataTransfer.files]);
    });
  }
}

// Safari ends an input method's composition before its Enter arrives, as key code 229.
export function isComposing(event) {
  return event.isComposing || event.keyCode === 229;
}

export function number(value) {
  return value.toLocaleString("en");
}

// A name with no value is left out.
export function factsList(facts) {
  const pair = ([name, value]) => (value ? [make("dt", "", name), make("dd", "", value)] : []);
  return make("dl", "facts-list", ...Object.entries(facts).flatMap(pair));
}

// Messages mark a command with backticks.
export function withCode(text) {
  const parts = text.split("`").map((part, at) => (at % 2 ? make("code", "", part) : part));
  return make("span", "", ...parts);
}
