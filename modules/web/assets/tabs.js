// The row of tabs, which Gradio draws.

export function openTab(name) {
  document.getElementById(`${name}-tab-button`).click();
}

// On a phone the row scrolls, and fades at its edge. A tab may be open before this runs.
export function centreOpenedTabs() {
  const row = document.querySelector("#tabs > .tab-wrapper");
  const centre = (tab) => tab?.scrollIntoView({ block: "nearest", inline: "center" });
  row.addEventListener("click", ({ target }) => centre(target.closest("[role=tab]")));
  centre(row.querySelector("[aria-selected=true]"));
}
