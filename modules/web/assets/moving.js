// The dialog for moving in and out.

import { button, make, onFiles } from "./dom.js";
import { openDialog } from "./overlays.js";
import { download, upload } from "./server.js";

const KINDS =
  "Chats of text-generation-webui, SillyTavern and ChatGPT; character cards, presets and " +
  "templates; and Inglenook's own export.";

export function openMoving(onImported) {
  const chooser = Object.assign(make("input", ""), { type: "file", multiple: true, hidden: true });
  const zone = button("drop-zone", make("strong", "", "Drop files here, or choose some"));
  zone.append(make("span", "quiet", KINDS));
  const results = Object.assign(make("div", "stack"), { role: "status" });
  const everything = button("plain", "Export everything");
  const folder = make("p", "quiet", "For a whole folder, run: inglenook import FOLDER");
  const dialog = openDialog("Import and export", chooser, zone, results, folder, everything);
  zone.addEventListener("click", () => chooser.click());
  everything.addEventListener("click", () => download("export"));
  onFiles(
    dialog,
    chooser,
    dialog.reported(async (files) => {
      await importFiles(files, results);
      await onImported();
    }),
  );
}

// Says in `results` what became of each file.
export async function importFiles(files, results) {
  results.replaceChildren();
  for (const file of files) {
    const line = make("p", "", `${file.name}: importing…`);
    results.append(line);
    const { summary, problems, remarks } = await upload("import", file).catch((error) => ({
      summary: "Imported nothing.",
      problems: [error.message],
      remarks: [],
    }));
    line.textContent = `${file.name}: ${summary}`;
    results.append(...remarks.map((text) => make("p", "quiet", text)));
    results.append(...problems.map((text) => make("p", "notice", text)));
  }
}
