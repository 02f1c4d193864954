// The dialog in which a character's card is written. What it does not show, it keeps.

import { button, make } from "./dom.js";
import { ask, openDialog, openMenu } from "./overlays.js";
import { address, call, download, upload } from "./server.js";

// Each is a key, its label, and its rows or else its type of input.
const MAIN = [
  ["name", "Name", "text"],
  ["description", "Description. {{char}} and {{user}} stand for the two names.", 6],
  ["first_mes", "Greeting", 3],
];
const MORE = [
  ["personality", "Personality", 2],
  ["scenario", "Scenario", 2],
  ["mes_example", "Example dialogue", 4],
  ["system_prompt", "System prompt. {{original}} stands for the usual one.", 2],
  ["post_history_instructions", "Instructions after the last message", 2],
  ["creator_notes", "Notes, which the model never sees", 2],
];
const ENTRY = [
  ["keys", "Keys, with commas between", "text"],
  ["content", "What the model is told when a key comes up", 3],
  ["constant", "Always", "checkbox"],
  ["enabled", "Enabled", "checkbox"],
];

export async function openCardEditor(face, onChange) {
  const card = face ? await call("GET", `characters/${face.id}`) : {};
  const greetings = (card.alternate_greetings ?? []).map((text) => ({ text }));
  const entries = card.character_book?.entries ?? [];
  const chooser = Object.assign(make("input", ""), { type: "file", accept: "image/*" });
  const buttons = ["Save", ...(face ? ["Export", "Delete"] : [])].map((label, at) =>
    button(at ? "plain" : "primary", label),
  );
  const dialog = openDialog(
    face ? "Edit character" : "New character",
    ...inputs(card, MAIN),
    make("label", "labelled", "Picture", chooser),
    section("More of the card", ...inputs(card, MORE)),
    listOf("Alternate greetings", "greeting", greetings, [["text", "Alternate greeting", 3]], {}),
    listOf("Lorebook", "entry", entries, ENTRY, { enabled: true }),
    make("div", "actions choices", ...buttons),
  );
  dialog.classList.add("wide");
  dialog.querySelector("input").focus();
  let edited = false;
  dialog.addEventListener("input", () => {
    edited = true;
  });
  dialog.addEventListener("cancel", (event) => edited && event.preventDefault());

  let id = face?.id ?? null;
  const save = async () => {
    card.alternate_greetings = greetings.map(({ text }) => text).filter(Boolean);
    if (entries.length) card.character_book = { ...card.character_book, entries };
    id = await call("POST", "characters", { id, fields: card });
    if (chooser.files[0]) await upload(`characters/${id}/picture`, chooser.files[0]);
    await onChange();
  };
  const exportAs = (form) => [
    form.toUpperCase(),
    () => save().then(() => download(`characters/${id}/as/${form}`)),
  ];
  const acts = [
    () => save().then(() => dialog.close()),
    ({ target }) => {
      const forms = Object.fromEntries(["png", "json", "yaml", "charx"].map(exportAs));
      openMenu(target, forms, dialog.reported);
    },
    async () => {
      const note = make("p", "", "Its chats stay.");
      if (!(await ask(`Delete ${face.name}?`, { yes: "Delete" }, note))) return;
      await call("DELETE", `characters/${id}`);
      dialog.close();
      await onChange();
    },
  ];
  for (const [at, each] of buttons.entries())
    each.addEventListener("click", dialog.reported(acts[at]));
}

export function portrait({ id, name, has_picture, updated }) {
  if (!has_picture) return make("div", "portrait", [...name.trim()][0]);
  const src = address(`characters/${id}/picture?${updated}`);
  return Object.assign(make("img", "portrait"), { loading: "lazy", src, alt: "" });
}

// Inputs that write to `record` as they are changed.
function inputs(record, fields) {
  return fields.map(([key, label, shape]) => {
    const property = shape === "checkbox" ? "checked" : "value";
    const input = make(shape > 0 ? "textarea" : "input", "field");
    Object.assign(input, shape > 0 ? { rows: shape } : { type: shape }, { dir: "auto" });
    input[property] = record[key]?.join?.(", ") ?? record[key] ?? "";
    input.addEventListener("input", () => {
      record[key] = input[property];
    });
    return make("label", `labelled ${shape === "checkbox" ? "switch" : ""}`, label, input);
  });
}

function section(title, ...content) {
  return make("details", "", make("summary", "", title), make("div", "stack", ...content));
}

function listOf(title, noun, records, fields, blank) {
  const add = button("plain", `Add ${noun}`);
  const draw = (record) => {
    const remove = button("link", `Remove ${noun}`);
    const box = make("div", "card record", ...inputs(record, fields), remove);
    remove.addEventListener("click", () => {
      records.splice(records.indexOf(record), 1);
      box.remove();
    });
    return box;
  };
  add.addEventListener("click", () => {
    records.push({ ...blank });
    add.before(draw(records.at(-1)));
  });
  return section(
    records.length ? `${title} (${records.length})` : title,
    ...records.map(draw),
    add,
  );
}
