"""The step of a turn that gathers passages before the prompt is built."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from ...core.errors import InglenookError
from ...core.generation.citations import Citation, numbered, quote_passages
from ...core.generation.messages import Role
from ...core.progress import OnProgress, Progress, ignore_progress
from ...prompts.shorten_tool_results import longest_fit
from ...store.chats.records import Chat, StoredMessage
from ..cancellation import in_background, raise_if_stopped, wait_until_done
from ..models.loading.loaded_model import LoadedModel
from .budget import passage_tokens

# A passage is not shortened to less than a sentence or two.
_MIN_PASSAGE_CHARACTERS = 200


@dataclass(frozen=True)
class Question:
    """`history` ends with the message that is being answered. `report` shows in the reply."""

    model: LoadedModel
    chat: Chat
    history: Sequence[StoredMessage]
    stopped: threading.Event = field(default_factory=threading.Event)
    report: OnProgress = ignore_progress

    @property
    def asked(self) -> list[str]:
        """The texts of the user's messages, oldest first."""
        return [message.text for message in self.history if message.role is Role.USER]

    @property
    def text(self) -> str:
        return self.asked[-1] if self.asked else ""


@dataclass(frozen=True)
class Found:
    """The best citation comes first. `notes` are sentences for the user, shown under the reply."""

    citations: Sequence[Citation] = ()
    notes: Sequence[str] = ()


class PassageSource(Protocol):
    def applies(self, question: Question) -> bool:
        """Whether it would be searched. The token meter asks too, so this must be quick."""

    def search(self, question: Question) -> Found:
        """An InglenookError becomes a note, and the turn goes on.

        It runs in a thread of its own, which the turn does not wait for once it is stopped.
        """


def reserved_tokens(sources: Sequence[PassageSource], question: Question) -> int:
    """The room that the prompt keeps for passages, however many are found."""
    is_searched = any(source.applies(question) for source in sources)
    return passage_tokens(question.model.info) if is_searched else 0


def gather(sources: Sequence[PassageSource], question: Question) -> Found:
    """The sources take turns, best passage first, until the room for passages is full."""
    results = [_search(source, question) for source in sources if source.applies(question)]
    ranks = [(rank, each) for found in results for rank, each in enumerate(found.citations)]
    ranked = [citation for _, citation in sorted(ranks, key=lambda it: it[0])]
    count, room = question.model.prompts.count, passage_tokens(question.model.info)
    cited = _best_that_fit(ranked, lambda some: count(quote_passages(numbered(some))) <= room)
    notes = [note for found in results for note in found.notes]
    if ranked and not cited:
        advice = question.model.info.longer_context_advice
        notes.append(f"No passage fits in the context. To answer from one, {advice}.")
    return Found(numbered(cited), notes)


def _best_that_fit(
    ranked: Sequence[Citation], fits: Callable[[Sequence[Citation]], bool]
) -> list[Citation]:
    """Whole passages, best first. If none fits whole, the start of the best one."""
    chosen: list[Citation] = []
    for citation in ranked:
        if fits([*chosen, citation]):
            chosen.append(citation)
    if chosen or not ranked:
        return chosen

    def shortened(length: int) -> list[Citation]:
        return [replace(ranked[0], text=ranked[0].text[:length])]

    length = longest_fit(len(ranked[0].text), lambda length: fits(shortened(length)))
    return shortened(length) if length >= _MIN_PASSAGE_CHARACTERS else []


def _search(source: PassageSource, question: Question) -> Found:
    """Only this thread reports, so that a search which outlives its turn cannot change it."""
    latest: deque[Progress] = deque(maxlen=1)

    def report() -> None:
        if latest:
            question.report(latest.pop())

    search = in_background(lambda: source.search(replace(question, report=latest.append)))
    wait_until_done(search, question.stopped, report)
    raise_if_stopped(question.stopped)
    try:
        return search.result()
    except InglenookError as error:
        return Found(notes=[str(error)])
