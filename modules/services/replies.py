"""The replies that are being written in chats, and their receipts."""

import threading
from dataclasses import replace

from ..callbacks import Stream
from ..core.errors import ConflictError
from ..core.events import StopReason
from ..core.requests import Role
from ..core.settings import Sampling
from ..prompts.turn import Turn
from ..store.records import Chat, Receipt, StoredMessage
from .archives import Archives
from .briefing import Briefer
from .load import Load
from .loaded import LoadedModel
from .writing import Draft, Writing

# In place of a message's id: the words that the model suggests to the user.
SUGGESTION = 0


class Replies:
    def __init__(self, archives: Archives, briefer: Briefer) -> None:
        self._archives = archives
        self._briefer = briefer
        self._lock = threading.Lock()
        self._jobs: dict[tuple[str, int], Writing] = {}

    def job(self, chat: str, reply: int) -> Writing | None:
        """Until all of the reply is stored."""
        return self._jobs.get((chat, reply))

    def jobs(self, chat: str | None = None) -> dict[tuple[str, int], Writing]:
        return {key: job for key, job in self._jobs.copy().items() if chat in (None, key[0])}

    def stop_all(self, chat: str) -> None:
        for job in self.jobs(chat).values():
            job.stop()

    def write(self, load: Load, chat: Chat, reply: StoredMessage, sampling: Sampling) -> None:
        """Add to a stored reply, which may be empty."""
        store = self._archives.of(chat.id).messages
        used = sampling.model_dump(mode="json", exclude_defaults=True, exclude={"seed"})
        receipt = Receipt(load.name, sampling=used)

        def begin(model: LoadedModel) -> Stream:
            nonlocal receipt
            history, turn = (
                store.up_to(chat.id, reply.parent),
                Turn(start=reply.text, thought=reply.thought),
            )
            briefing = self._briefer.brief(model, chat, history, sampling, turn)
            stream = model.engine.submit(briefing.prepared.request)
            try:
                prompt = store.keep_prompt(chat.id, briefing.prepared.text)
            except BaseException:
                stream.cancel()
                raise
            receipt = replace(receipt, prompt=prompt, messages_dropped=briefing.dropped)
            return stream

        def save(draft: Draft) -> None:
            store.save_reply(as_drafted(replace(reply, receipt=receipt), draft))
            if draft.done:
                del self._jobs[chat.id, reply.id]

        begun = Draft(reply.text, reply.thought, reply.thought_seconds)
        self._start(chat.id, reply.id, Writing(load, begin, save, begun))

    def suggest(self, load: Load, chat: Chat, parent: int | None, start: str) -> None:
        """Write the user's next message. It is theirs to send, so it is not stored."""

        def begin(model: LoadedModel) -> Stream:
            history = self._archives.of(chat.id).messages.up_to(chat.id, parent)
            sampling, turn = self._briefer.sampling(chat), Turn(Role.USER, start)
            briefing = self._briefer.brief(model, chat, history, sampling, turn)
            return model.engine.submit(briefing.prepared.request)

        self._start(chat.id, SUGGESTION, Writing(load, begin, lambda _: None, Draft(start)))

    def discard(self, chat: str) -> None:
        for key, job in self.jobs(chat).items():
            job.stop()
            if key[1] == SUGGESTION:
                self._jobs.pop(key, None)

    def _start(self, chat: str, reply: int, writing: Writing) -> None:
        with self._lock:
            if (other := self.job(chat, reply)) and not other.draft.done:
                raise ConflictError("That is being written already.")
            self._jobs[chat, reply] = writing
        writing.start()


def as_drafted(reply: StoredMessage, draft: Draft) -> StoredMessage:
    receipt = reply.receipt or Receipt("")
    if end := draft.finished:
        receipt = replace(
            receipt,
            reason=end.reason,
            seed=end.seed,
            prompt_tokens=end.prompt_tokens,
            cached_tokens=end.cached_tokens,
            reply_tokens=len(end.tokens),
            drafted_tokens=end.drafted_tokens,
            first_token_seconds=round(end.first_token_seconds, 3),
            tokens_per_second=round(end.tokens_per_second, 2),
        )
    elif draft.done and not draft.problem:
        receipt = replace(receipt, reason=StopReason.CANCELLED)
    return replace(
        reply,
        text=draft.text,
        thought=draft.thought,
        thought_seconds=draft.thought_seconds,
        receipt=replace(receipt, problem=draft.problem),
        unfinished=not draft.done,
    )
