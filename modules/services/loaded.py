"""A model that is ready, and what it can be asked."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from ..callbacks import Stream
from ..core.plan import Plan
from ..core.requests import Message, Request, Role, Tokens
from ..core.settings import Sampling
from ..library.adapters import doubt
from ..loaders import Engine
from ..prompts.builder import PromptBuilder
from ..prompts.fitting import Fitted, fit_chat, fit_text, pictures_in
from .recipe import Recipe

_TELLING_START = 256


class LoadedModel:
    """`cautious` says that it runs with safer settings. `remarks` go before the plan's notes."""

    def __init__(
        self, recipe: Recipe, plan: Plan, engine: Engine, remarks: Sequence[str], *, cautious: bool
    ) -> None:
        self.file = recipe.wish.model
        self.name = self.file.name
        self.loader = recipe.loader.name
        self.adapters = recipe.adapters
        self.plan = plan
        self.cautious = cautious
        self.engine = engine
        self.info = engine.info
        self.prompts = PromptBuilder(engine.info, engine.tokenize, engine.look)
        doubts = (doubt(adapter, self.file) for adapter in self.adapters)
        every = (*remarks, *doubts, *plan.warnings, *self.info.notes, self.prompts.note)
        self.notes = tuple(note for note in every if note)

    def summary(self) -> str:
        where = self.info.placement
        return (
            f"{self.name} runs on {where.device} with {self.loader}: {where.number_type}, "
            f"a window of {self.info.window:,} tokens, {where.threads} threads."
        )

    def continuation(self, prompt: str | Tokens, sampling: Sampling, owner: str = "") -> Request:
        tokens = self.prompts.text(prompt) if isinstance(prompt, str) else prompt
        fitted = fit_text(tokens, self.info) if sampling.context_shift else Fitted(tokens)
        return _request(fitted, sampling, owner)

    def fit(self, messages: Sequence[Message], sampling: Sampling) -> Fitted:
        return fit_chat(messages, self.prompts.chat, self.info, shifting=sampling.context_shift)

    def next_turn(self, chat: Fitted, sampling: Sampling, owner: str = "") -> Request:
        sampling = sampling.changed({"stop": sampling.stop + self.prompts.stops})
        return replace(_request(chat, sampling, owner), new_text=True)

    def complete(self, prompt: str | Tokens, sampling: Sampling) -> Stream:
        """Continue raw text."""
        owner = _owner_by(prompt[:_TELLING_START], sampling)
        return self.engine.submit(self.continuation(prompt, sampling, owner))

    def answer(self, messages: Sequence[Message], sampling: Sampling) -> Stream:
        """Write the next turn. Nothing is left out unless the settings let the window shift."""
        if sampling.context_shift:
            chat = self.fit(messages, sampling)
        else:
            chat = Fitted(self.prompts.chat(messages), pictures=pictures_in(messages))
        asked = next((n for n, m in enumerate(messages) if m.role is Role.USER), 0)
        owner = _owner_by(list(messages[: asked + 1]), sampling)
        return self.engine.submit(self.next_turn(chat, sampling, owner))


def _owner_by(start: object, sampling: Sampling) -> str:
    """A shifted cache recalls text that is gone, so it must stay with its conversation.

    A client gives no id, but the start that it sends each time, and that we cut, tells them apart.
    """
    return hashlib.sha256(ascii(start).encode()).hexdigest() if sampling.context_shift else ""


def _request(fitted: Fitted, sampling: Sampling, owner: str) -> Request:
    return Request(
        fitted.tokens,
        sampling,
        keep=fitted.keep,
        was_cut=fitted.dropped > 0,
        owner=owner,
        pictures=fitted.pictures,
    )
