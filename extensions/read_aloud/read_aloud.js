// A second press stops it.

speechSynthesis.getVoices(); // Some browsers begin to list them only when asked.

function speak(message) {
  const wanted = inglenook.options.voice.toLowerCase();
  const local = speechSynthesis.getVoices().filter((voice) => voice.localService);
  const voice =
    local.find(({ name }) => wanted && name.toLowerCase().includes(wanted)) ??
    local.find(({ lang }) => lang.startsWith(navigator.language.slice(0, 2))) ??
    local[0];
  if (!voice) throw new Error("This browser has no voice that works without a server.");
  const body = message.querySelector(".body").cloneNode(true);
  for (const unspeakable of body.querySelectorAll("figure, .katex-mathml, details")) {
    unspeakable.remove();
  }
  // Long utterances are cut off in some browsers.
  for (const { segment } of new Intl.Segmenter([], { granularity: "sentence" }).segment(
    body.textContent,
  )) {
    const utterance = Object.assign(new SpeechSynthesisUtterance(segment), { voice });
    utterance.rate = inglenook.options.rate;
    if (segment.trim()) speechSynthesis.speak(utterance);
  }
}

inglenook.addReplyButton("Read aloud", "speaker", (message) =>
  speechSynthesis.speaking ? speechSynthesis.cancel() : speak(message),
);
inglenook.onReply((message) => inglenook.options.automatic && speak(message));
