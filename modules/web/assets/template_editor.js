// An instruction template's source, beside the prompt that it makes of the open chat.

import { button, make } from "./dom.js";
import { openDialog } from "./overlays.js";
import { call } from "./server.js";

export async function openTemplateEditor(chat, chosen, use) {
  const value = await call("GET", `template?${new URLSearchParams({ name: chosen })}`);
  const source = Object.assign(make("textarea", "field source"), { value, rows: 10 });
  Object.assign(source, { ariaLabel: "Jinja source", spellcheck: false });
  const preview = Object.assign(make("pre", ""), { tabIndex: 0 });
  const name = Object.assign(make("input", "field grow"), { value: chosen || "My template" });
  name.ariaLabel = "Template name";
  const save = button("primary", "Save and use");
  const dialog = openDialog(
    "Instruction template",
    source,
    make("p", "quiet", "The prompt that it makes:"),
    preview,
    make("div", "actions", name, save),
  );
  dialog.classList.add("wide");

  const show = dialog.reported(async () => {
    preview.textContent = await call("POST", "template/preview", { source: source.value, chat });
  });
  let timer;
  source.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(show, 300);
  });
  const saveAndUse = async () => {
    await call("PUT", "template", {
      name: name.value.trim(),
      source: source.value,
      replace: name.value.trim() === chosen,
    });
    await use(name.value.trim());
    dialog.close();
  };
  save.addEventListener("click", dialog.reported(saveAndUse));
  await show();
}
