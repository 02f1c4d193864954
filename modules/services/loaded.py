"""A model that is ready, and the two things that it can be asked."""

from collections.abc import Sequence

from ..callbacks import Stream
from ..core.models import ModelFile
from ..core.requests import Message, Request, Tokens
from ..core.settings import LoadOptions, Sampling, flag_for
from ..loaders import Engine, Loader
from ..prompts.builder import PromptBuilder
from ..prompts.fitting import Fitted, fit_chat


class LoadedModel:
    def __init__(
        self, file: ModelFile, loader: Loader, options: LoadOptions, engine: Engine
    ) -> None:
        self.name = file.name
        self.loader = loader.name
        self.engine = engine
        self.info = engine.info
        self.prompts = PromptBuilder(engine.info, engine.tokenize)
        unused = ", ".join(map(flag_for, loader.unused(options)))
        notes = (*self.info.notes, unused and f"{loader.name} has no use for {unused}.")
        self.notes = tuple(note for note in (*notes, self.prompts.note) if note)

    def summary(self) -> str:
        where = self.info.placement
        return (
            f"{self.name} runs on {where.device} with {self.loader}: {where.number_type}, "
            f"a window of {self.info.window:,} tokens, {where.threads} threads."
        )

    def complete(self, prompt: str | Tokens, sampling: Sampling) -> Stream:
        """Continue raw text."""
        tokens = self.prompts.text(prompt) if isinstance(prompt, str) else prompt
        return self.engine.submit(Request(tokens, sampling))

    def answer(self, chat: Tokens, sampling: Sampling) -> Stream:
        """Write the next turn of a prompt from `prompts.chat` or `fit`."""
        sampling = sampling.changed({"stop": sampling.stop + self.prompts.stops})
        return self.engine.submit(Request(chat, sampling, new_text=True))

    def fit(self, messages: Sequence[Message]) -> Fitted:
        return fit_chat(messages, self.prompts.chat, self.info)
