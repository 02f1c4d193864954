"""Chatting: a message is stored before the model sees it, and its reply as it is written."""

from collections.abc import Sequence
from dataclasses import replace

from ..callbacks import Stream
from ..core.errors import InputError
from ..core.events import StopReason
from ..core.pictures import Picture
from ..core.requests import UNSAVED, Message, Request, Role
from ..core.text import well_formed
from ..prompts.builder import NO_EYES
from ..prompts.pictures import read_picture
from ..store.chats import Attachment, ChatStore, Receipt, StoredMessage
from ..store.files import FileStore
from .choices import SamplingChoices
from .load import Load
from .loaded import LoadedModel
from .models import ModelHost
from .writing import Draft, Writing


class ChatService:
    def __init__(
        self, store: ChatStore, files: FileStore, models: ModelHost, choices: SamplingChoices
    ) -> None:
        self.store = store
        self.files = files
        self._models = models
        self._choices = choices
        self._writing: dict[int, tuple[str, Writing]] = {}

    def attach(self, data: bytes, name: str) -> Attachment:
        self.files.sweep()
        return Attachment(self.files.add(read_picture(data, name).data), well_formed(name))

    def send(
        self,
        chat: str | None,
        parent: int | None,
        text: str,
        attachments: Sequence[Attachment] = (),
    ) -> tuple[str, int]:
        """Answer `text`, which follows the message that the sender saw last.

        If another tab has moved on since, the two become branches. Returns the chat and the reply.
        """
        if not (text.strip() or attachments):
            raise InputError("The message is empty. Type something first.")
        load = self._models.expect()
        if self._pictures(attachments) and not load.recipe.wish.model.sees:
            raise InputError(NO_EYES)
        chat, reply = self.store.add_turn(chat, parent, well_formed(text), attachments)
        self._write(load, chat, reply)
        return chat, reply

    def read_ahead(
        self,
        chat: str | None,
        parent: int | None,
        text: str,
        attachments: Sequence[Attachment] = (),
    ) -> None:
        """Read the prompt that `send` would make of these, so that it costs only the last token."""

        def request(model: LoadedModel) -> Request:
            history = self._messages(self.store.branch(chat, parent) if chat else [], model)
            messages = [*history, Message(Role.USER, text, self._pictures(attachments))]
            sampling = self._choices.current
            return model.next_turn(model.fit(messages, sampling), sampling, chat or UNSAVED)

        self._models.read_ahead(request)

    def regenerate(self, chat: str, reply: int) -> int:
        load = self._models.expect()
        self._stop_all(chat)  # The new branch would hide them, and with them their Stop.
        version = self.store.add_version(chat, reply)
        self._write(load, chat, version)
        return version

    def read(self, chat: str) -> tuple[list[StoredMessage], set[int]]:
        """The branch that is shown, and the replies that are still being written."""
        jobs = dict(self._writing)  # Taken first, so that a reply which ends now is not missed.
        messages, unfinished = self.store.branch(chat), set()
        for at, message in enumerate(messages):
            if message.id in jobs and not message.receipt:
                draft = jobs[message.id][1].draft
                # A reply that could not be stored is still shown, so that it can be copied.
                receipt = _receipt("", draft, 0) if draft.done else None
                messages[at] = replace(message, text=draft.text, receipt=receipt)
                if not draft.done:
                    unfinished.add(message.id)
        return messages, unfinished

    def writing(self, reply: int) -> Writing | None:
        """The job behind a reply, until all of it is stored."""
        found = self._writing.get(reply)
        return found[1] if found else None

    def stop(self, reply: int) -> None:
        if writing := self.writing(reply):
            writing.stop()

    def delete(self, chat: str) -> None:
        self._stop_all(chat)
        self.store.delete(chat)
        self._models.forget(chat)

    def jobs(self) -> list[Writing]:
        return [writing for _, writing in list(self._writing.values())]

    def _stop_all(self, chat: str) -> None:
        for owner, writing in list(self._writing.values()):
            if owner == chat:
                writing.stop()

    def _write(self, load: Load, chat: str, reply: int) -> None:
        sampling, dropped = self._choices.current, 0

        def begin(model: LoadedModel) -> Stream:
            nonlocal dropped
            *history, _ = self.store.branch(chat, reply)
            fitted = model.fit(self._messages(history, model), sampling)
            dropped = fitted.dropped
            return model.engine.submit(model.next_turn(fitted, sampling, chat))

        def save(draft: Draft) -> None:
            receipt = _receipt(load.name, draft, dropped) if draft.done else None
            self.store.save_reply(reply, draft.text, receipt)
            if draft.done:
                del self._writing[reply]

        self._writing[reply] = (chat, writing := Writing(load, begin, save))
        writing.start()

    def _messages(self, stored: Sequence[StoredMessage], model: LoadedModel) -> list[Message]:
        """A chat that has had pictures can go on with a model that takes none."""
        return [
            Message(each.role, each.text, self._pictures(each.attachments))
            if model.info.sees
            else Message(
                each.role, "[A picture that you cannot see]\n" * len(each.attachments) + each.text
            )
            for each in stored
        ]

    def _pictures(self, attachments: Sequence[Attachment]) -> tuple[Picture, ...]:
        return tuple(Picture(self.files.read(each.file)) for each in attachments)


def _receipt(model: str, draft: Draft, dropped: int) -> Receipt:
    if draft.problem or not (end := draft.finished):
        reason = None if draft.problem else StopReason.CANCELLED
        return Receipt(model, reason, draft.problem, messages_dropped=dropped)
    return Receipt(
        model,
        end.reason,
        prompt_tokens=end.prompt_tokens,
        reply_tokens=len(end.tokens),
        tokens_per_second=end.tokens_per_second,
        messages_dropped=dropped,
    )
