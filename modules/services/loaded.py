"""A model that is ready, and what it can be asked."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..callbacks import Stream
from ..core.plan import Plan
from ..core.requests import Message, Request, Role, Tokens
from ..core.settings import Sampling
from ..library.adapters import doubt
from ..loaders import Engine
from ..prompts.builder import PromptBuilder
from ..prompts.fitting import Fitted, fit_chat, fit_text
from ..prompts.turn import Turn
from .recipe import Recipe

_TELLING_START = 256


@dataclass(frozen=True)
class Prepared:
    """A request, its prompt as text, and how many messages were left out of it."""

    request: Request
    text: str
    dropped: int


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

    def next_turn(
        self,
        messages: Sequence[Message],
        sampling: Sampling,
        turn: Turn = Turn(),
        owner: str = "",
        *,
        may_cut: bool = True,
    ) -> Prepared:
        build = partial(self.prompts.chat, turn=turn)
        if may_cut:
            fitted = fit_chat(messages, build, self.info, shifting=sampling.context_shift)
        else:
            fitted = Fitted(build(messages), seen=messages)
        prompt = self.prompts.write(fitted.seen, turn)
        marks = prompt.thinking
        signs = (
            *prompt.stops,
            *((marks.opening, marks.closing, *marks.preambles) if marks else ()),
        )
        request = replace(
            _request(fitted, sampling.changed({"stop": sampling.stop + prompt.stops}), owner),
            new_text=not (turn.start or turn.thought),
            pictures=tuple({p.key: p for each in fitted.seen for p in each.pictures}.values()),
            thinking=marks,
            reveal=self.prompts.control.within(signs),
        )
        return Prepared(request, prompt.text, fitted.dropped)

    def complete(self, prompt: str | Tokens, sampling: Sampling) -> Stream:
        """Continue raw text."""
        owner = _owner_by(prompt[:_TELLING_START], sampling)
        return self.engine.submit(self.continuation(prompt, sampling, owner))

    def answer(
        self, messages: Sequence[Message], sampling: Sampling, turn: Turn = Turn()
    ) -> Stream:
        """Write the next turn. Nothing is left out unless the settings let the window shift."""
        asked = next((n for n, m in enumerate(messages) if m.role is Role.USER), 0)
        owner = _owner_by(list(messages[: asked + 1]), sampling)
        prepared = self.next_turn(messages, sampling, turn, owner, may_cut=sampling.context_shift)
        return self.engine.submit(prepared.request)


def _owner_by(start: object, sampling: Sampling) -> str:
    """A shifted cache recalls text that is gone, so it must stay with its conversation.

    A client gives no id, but the start that it sends each time, and that we cut, tells them apart.
    """
    return hashlib.sha256(ascii(start).encode()).hexdigest() if sampling.context_shift else ""


def _request(fitted: Fitted, sampling: Sampling, owner: str) -> Request:
    return Request(
        fitted.tokens, sampling, keep=fitted.keep, was_cut=fitted.dropped > 0, owner=owner
    )
