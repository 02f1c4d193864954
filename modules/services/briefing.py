"""From a stored chat, with its character and settings, to what a model is asked."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.pictures import Picture
from ..core.requests import Message, Role
from ..core.settings import Sampling
from ..prompts.casting import Cast
from ..prompts.documents import quoted
from ..prompts.turn import Turn
from ..store.records import Chat, StoredMessage
from ..store.templates import Templates
from .archives import Archives, cache_owner
from .characters import CharacterService
from .choices import SamplingChoices
from .loaded import LoadedModel, Prepared

_SWITCH = {"auto": None, "on": True, "off": False}


@dataclass(frozen=True)
class Briefing:
    """`dropped` counts the stored messages above the first that the model sees, pins apart."""

    prepared: Prepared
    dropped: int


class Briefer:
    def __init__(
        self,
        archives: Archives,
        characters: CharacterService,
        templates: Templates,
        choices: SamplingChoices,
    ) -> None:
        self.templates = templates
        self._archives = archives
        self._characters = characters
        self._choices = choices

    def cast(self, chat: Chat) -> Cast:
        card = self._characters.store.card(chat.setup.character)
        return Cast(chat.setup.system, card, self._characters.persona, seed=str(chat.created))

    def sampling(self, chat: Chat) -> Sampling:
        return self._choices.current.changed(chat.setup.sampling)

    def brief(
        self,
        model: LoadedModel,
        chat: Chat,
        history: Sequence[StoredMessage],
        sampling: Sampling,
        turn: Turn = Turn(),
    ) -> Briefing:
        """`turn` says who speaks and how they begin. The chat's settings give the rest."""
        cast, setup = self.cast(chat), chat.setup
        # A reply that failed before its first word would teach the model to say nothing.
        said = [at for at, m in enumerate(history) if m.text or m.role is Role.USER]
        messages = [self._message(chat, history[at], model) for at in said]
        before, after = cast.around(messages, model.prompts.count, model.info.window // 4)
        turn = replace(
            turn,
            mode=setup.mode,
            user=cast.persona.name,
            character=cast.character,
            template=turn.template or (setup.template and self.templates.read(setup.template)),
            command=setup.command,
            thinking=_SWITCH[setup.thinking],
            effort="" if setup.effort == "auto" else setup.effort,
        )
        everything = [*before, *messages, *after]
        prepared = model.next_turn(everything, sampling, turn, cache_owner(chat.id))
        leading = next((n for n, m in enumerate(messages) if m.role is not Role.SYSTEM), 0)
        return Briefing(prepared, prepared.dropped and said[leading + prepared.dropped])

    def _message(self, chat: Chat, stored: StoredMessage, model: LoadedModel) -> Message:
        """A chat that has had pictures can go on with a model that takes none."""
        files, text, pictures = self._archives.of(chat.id).files, "", []
        for each in stored.attachments:
            if each.kind == "text":
                text += quoted(each.name, files.read(each.file).decode(errors="replace"))
            elif model.info.sees:
                pictures.append(Picture(files.read(each.file)))
            else:
                text += "[A picture that you cannot see]\n"
        return Message(stored.role, text + stored.text, tuple(pictures), stored.pinned)
