// The Characters tab: the gallery, and the user's persona.

import { openCardEditor, portrait } from "./card_editor.js";
import { button, fill, make, onActions, onFiles, onShown, reportingTo } from "./dom.js";
import { importFiles } from "./moving.js";
import { call } from "./server.js";
import { openTab } from "./tabs.js";

const EMPTY = "No characters yet. Drop a card here (PNG, JSON, YAML or .charx), or make your own.";

export function mount(root) {
  const find = (selector) => root.querySelector(selector);
  const reported = reportingTo(find(".notice"));
  let faces = [];

  const draw = () => {
    const wanted = find("[type=search]").value.toLowerCase();
    const shown = faces.filter(({ name, blurb }) => (name + blurb).toLowerCase().includes(wanted));
    const none = make("p", "drop-zone quiet", faces.length ? "No character matches." : EMPTY);
    fill(find(".gallery"), [shown, faces.length], () => (shown.length ? shown.map(tile) : [none]));
  };
  const refresh = async () => {
    const gallery = await call("GET", "characters");
    faces = gallery.faces;
    draw();
    for (const input of find(".persona").elements) {
      if (input !== document.activeElement) input.value = gallery.persona[input.name];
    }
  };
  const actions = {
    import: () => find("[type=file]").click(),
    create: () => openCardEditor(null, refresh),
    edit: ({ dataset }) =>
      openCardEditor(
        faces.find((face) => face.id === dataset.name),
        refresh,
      ),
    async talk({ dataset }) {
      const chat = await call("POST", "chats", { character: dataset.name });
      history.pushState(null, "", `?chat=${chat}`);
      openTab("chat");
      window.dispatchEvent(new PopStateEvent("popstate"));
    },
  };
  onActions(root, actions, reported);
  onShown(root, reported(refresh));
  const take = reported((files) => importFiles(files, find(".results")).then(refresh));
  onFiles(root, find("[type=file]"), take);
  find("[type=search]").addEventListener("input", draw);
  find(".persona").addEventListener("submit", (event) => event.preventDefault());
  const savePersona = ({ target }) => call("PUT", "persona", { [target.name]: target.value });
  find(".persona").addEventListener("change", reported(savePersona));
}

function tile(face) {
  const [talk, edit] = [button("primary", "Chat", "talk"), button("plain", "Edit", "edit")];
  talk.dataset.name = edit.dataset.name = face.id;
  talk.ariaLabel = `Chat with ${face.name}`;
  edit.ariaLabel = `Edit ${face.name}`;
  const words = [make("strong", "", face.name), make("p", "quiet", face.blurb)];
  for (const each of words) each.dir = "auto";
  return make("div", "card tile", portrait(face), ...words, make("div", "actions", talk, edit));
}
