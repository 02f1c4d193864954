"""The decode loop. A step is plan, run, commit; no tensor of a back end is touched here."""

from collections import deque
from collections.abc import Sequence

from ..core.errors import EngineError
from ..core.events import StopReason
from .backend import Backend, Chunk, Logits
from .reply import Reply
from .slots import Slot, shared_prefix


class Scheduler:
    """Runs replies in the order they came. One thread calls it; any may cancel a Reply."""

    def __init__(self, backend: Backend) -> None:
        self._runner = backend.runner
        self._batch_size = backend.info.batch_size
        self._slots = [Slot(index) for index in range(backend.info.slots)]
        self._waiting: deque[Reply] = deque()

    @property
    def busy(self) -> bool:
        return bool(self._waiting) or any(slot.reply for slot in self._slots)

    def submit(self, reply: Reply) -> None:
        self._waiting.append(reply)

    def step(self) -> None:
        self._drop_cancelled()
        self._admit()
        if chunks := self._plan():
            self._commit(chunks, self._runner.forward(chunks))

    def _drop_cancelled(self) -> None:
        for reply in [reply for reply in self._waiting if reply.cancelled]:
            self._waiting.remove(reply)
            reply.finish(StopReason.CANCELLED)
        for slot in self._slots:
            if slot.reply and slot.reply.cancelled:
                slot.reply.finish(StopReason.CANCELLED)
                slot.reply = None

    def _admit(self) -> None:
        while self._waiting and (free := [slot for slot in self._slots if not slot.reply]):
            reply = self._waiting.popleft()
            # The last token is always run again: the cache holds no logits.
            reusable = reply.tokens[:-1]
            slot = max(free, key=lambda slot: shared_prefix(slot.tokens, reusable))
            kept = self._runner.truncate(slot.index, shared_prefix(slot.tokens, reusable))
            del slot.tokens[kept:]
            slot.reply, reply.cached_tokens = reply, kept

    def _plan(self) -> list[Chunk]:
        """Fill one batch with what each slot has not read yet."""
        chunks, budget = [], self._batch_size
        for slot in self._slots:
            if slot.reply and budget:
                start = len(slot.tokens)
                tokens = slot.reply.tokens[start : start + budget]
                caught_up = start + len(tokens) == len(slot.reply.tokens)
                chunks.append(Chunk(slot.index, start, tokens, logits_wanted=int(caught_up)))
                budget -= len(tokens)
        return chunks

    def _commit(self, chunks: Sequence[Chunk], logits: Logits) -> None:
        rows = iter(logits)
        for chunk in chunks:
            slot = self._slots[chunk.slot]
            reply = slot.reply
            assert reply
            slot.tokens += chunk.tokens
            try:
                if chunk.logits_wanted:
                    reply.advance(next(rows))
                else:
                    reply.report_reading(len(slot.tokens))
            except EngineError as error:
                reply.fail(error)
            if reply.done:
                slot.reply = None
