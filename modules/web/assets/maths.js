// Typesets the TeX that the server has marked. KaTeX is fetched when the first formula shows.

import { make } from "./dom.js";
import { address, call } from "./server.js";

let loading;
let katex;

export async function typeset(root) {
  const waiting = root.querySelectorAll(".maths:not(.set)");
  if (!waiting.length) return;
  loading ??= load();
  if (!katex) await loading;
  for (const element of katex ? waiting : []) {
    if (element.classList.contains("set")) continue;
    element.classList.add("set");
    const displayMode = element.classList.contains("shown");
    const limits = { strict: false, maxSize: 20, throwOnError: false, errorColor: "currentColor" };
    katex.render(element.textContent, element, { displayMode, ...limits });
  }
}

async function load() {
  try {
    const { js, css } = await call("GET", "katex");
    const sheet = Object.assign(make("link", ""), {
      rel: "stylesheet",
      href: address(`../${css}`),
    });
    document.head.append(sheet);
    katex = (await import(address(`../${js}`))).default;
  } catch {
    loading = null; // The formula stays as its source.
  }
}
