// How a reply came about.

import { button, factsList, make, number } from "./dom.js";
import { openDialog } from "./overlays.js";
import { call } from "./server.js";

const REASONS = {
  end: "The model ended its turn",
  stop_string: "A stop string",
  length: "The longest reply that the settings allow",
  window: "The window was full",
  cancelled: "You stopped it",
};

export function openReceipt(chatPath, { receipt, created }, runAgain) {
  const { sampling, prompt_tokens: read, reply_tokens: written } = receipt;
  const settings = Object.entries(sampling).map(([name, it]) => `${name} ${JSON.stringify(it)}`);
  const facts = factsList({
    Model: receipt.model,
    Written: new Date(created * 1000).toLocaleString(),
    Settings: read && (settings.join(", ") || "All neutral"),
    Seed: receipt.seed?.toString(),
    Speed: written > 1 && `${receipt.tokens_per_second.toFixed(1)} tokens a second`,
    "First token": written && `After ${receipt.first_token_seconds.toFixed(2)} s`,
    Prompt: read && `${number(read)} tokens, ${number(receipt.cached_tokens)} of them reused`,
    Reply:
      written && `${number(written)} tokens, ${number(receipt.drafted_tokens)} of them drafted`,
    "Left out": receipt.messages_dropped && `The first ${receipt.messages_dropped} messages`,
    "Why it stopped": receipt.problem ?? REASONS[receipt.reason],
  });
  const prompt = Object.assign(make("pre", ""), { tabIndex: 0 });
  const details = make("details", "", make("summary", "", "The exact prompt"), prompt);
  const again = button("primary", "Run again with these settings");
  const dialog = openDialog(
    "Receipt",
    facts,
    ...[receipt.prompt && details, read && again].filter(Boolean),
  );
  const fetchPrompt = async () => {
    dialog.classList.add("wide");
    prompt.textContent = await call("GET", `${chatPath}/prompts/${receipt.prompt}`);
  };
  details.addEventListener("toggle", dialog.reported(fetchPrompt), { once: true });
  again.addEventListener(
    "click",
    dialog.reported(() => runAgain().then(() => dialog.close())),
  );
}
