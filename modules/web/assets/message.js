// One message: as it is stored, as it grows, and while it is edited.

import { preview } from "./attachments.js";
import { button, clone, isComposing, make, say } from "./dom.js";
import { typeset } from "./maths.js";
import { describeWait } from "./status.js";

const ENDINGS = {
  cancelled: "Stopped.",
  length: "Cut at the longest reply that the settings allow.",
  window: "Cut because the model's window is full.",
};
const CUT_OFF = "Inglenook closed while this was being written.";

export function drawMessage(template, message, chat) {
  const { id, role, text, html, thought, versions, receipt, writing } = message;
  const element = clone(template);
  const find = (selector) => element.querySelector(selector);
  element.dataset.id = id;
  element.classList.add(role);
  element.ariaBusy = String(writing);
  element.ariaLabel = { user: "You", system: "System" }[role] ?? message.speaker ?? "Reply";
  say(find(".speaker"), role === "assistant" && message.speaker);
  if (html === null) find(".body").textContent = text;
  else find(".body").innerHTML = html;
  typeset(find(".body"));
  find(".thought div").textContent = thought;
  showThinking(element, message.thought_seconds, false);
  find(".attached").append(...message.attachments.map((each) => preview(each, chat)));

  const at = versions.indexOf(id);
  find(".pinned").hidden = !message.pinned;
  find(".versions").hidden = versions.length < 2;
  find(".count").textContent = `${at + 1}/${versions.length}`;
  find("[data-act=before]").disabled = at === 0;
  find("[data-act=after]").disabled = at === versions.length - 1;
  find("[data-act=regenerate]").hidden = role !== "assistant";
  if (role !== "assistant" || writing) return element;

  const problem = receipt?.problem ?? (message.unfinished && CUT_OFF);
  const ending = ENDINGS[receipt?.reason] ?? (!text && "The model said nothing.");
  say(find(".ending"), problem || ending);
  find(".ending").classList.add(problem ? "notice" : "quiet");
  if (message.unfinished || receipt?.reason in ENDINGS) {
    find(".ending").append(button("link", "Continue", "continue"));
  }
  find(".ending").after(...(receipt?.faults ?? []).map((fault) => make("p", "notice", fault)));
  const speed = receipt?.tokens_per_second;
  const facts = speed ? `${receipt.reply_tokens} tokens · ${speed.toFixed(1)} tok/s` : "Receipt";
  say(find(".speed"), receipt && facts);
  return element;
}

// Returns what to call with each update of a reply that is being written.
export function grow(element) {
  const [body, thought] = [".body", ".thought div"].map((part) => element.querySelector(part));
  const open = make("div", "open");
  return (update) => {
    if (update.restart) {
      body.replaceChildren(open);
      thought.replaceChildren();
    }
    if (update.thought) thought.append(update.thought);
    open.insertAdjacentHTML("beforebegin", update.settled);
    open.innerHTML = update.open;
    if (update.waiting) open.append(make("p", "quiet", describeWait(update.waiting)));
    showThinking(element, update.seconds, !update.open && !open.previousSibling);
    typeset(body);
  };
}

// `save(text, answer)` makes the new version.
export function edit(element, message, save) {
  if (element.querySelector(".editor")) return;
  const box = Object.assign(make("textarea", "field"), { value: message.text, dir: "auto" });
  box.ariaLabel = "Edited message";
  const isUser = message.role === "user";
  const labels = [...(isUser ? ["Save and answer"] : []), "Save", "Cancel"];
  const buttons = labels.map((label, at) => button(at ? "plain" : "primary", label));
  const editor = make("div", "editor", box, make("div", "actions", ...buttons));
  editor.addEventListener("click", ({ target }) => {
    if (target === buttons.at(-1)) editor.remove();
    else if (buttons.includes(target)) save(box.value, isUser && target === buttons[0], editor);
  });
  editor.addEventListener("keydown", (event) => {
    event.stopPropagation();
    if (isComposing(event)) return;
    if (event.key === "Escape") editor.remove();
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) buttons[0].click();
  });
  element.append(editor);
  box.style.height = `${box.scrollHeight + 28}px`;
  box.focus();
}

function showThinking(element, seconds, still) {
  const details = element.querySelector(".thought");
  details.hidden = !details.lastChild.firstChild;
  if (details.hidden) return;
  const whole = Math.max(1, Math.round(seconds));
  const time = `${whole} second${whole === 1 ? "" : "s"}`;
  const done = seconds ? `Thought for ${time}` : "Thought";
  details.firstChild.textContent = still ? `Thinking for ${time}…` : done;
}
