"""The one way from text or messages to the tokens that a model reads."""

from collections.abc import Callable, Sequence

from ..core.errors import InputError, TemplateError
from ..core.models import ModelInfo
from ..core.pictures import Picture
from ..core.requests import Message, Role, Span, Tokens
from ..core.text import well_formed
from .control import ControlTokens
from .template import BARE_SOURCE, DEFAULT_SOURCE, DEFAULT_STOPS, ChatTemplate

NO_EYES = (
    "This model takes no pictures. Load one that is marked vision in the Models tab. A GGUF also "
    "needs its projector, a file with mmproj in its name, beside it or in --mmproj."
)
# A noncharacter, like the mark on typed control tokens.
_PICTURE_MARK = "\ufdd1"
_PICTURES_KEPT = 500


class PromptBuilder:
    """`note` tells the user when the template is not the model's own; `stops` then end a turn."""

    def __init__(
        self,
        info: ModelInfo,
        tokenize: Callable[[Sequence[Span]], Tokens],
        look: Callable[[Picture], Tokens] | None = None,
    ) -> None:
        self._info = info
        self._tokenize = tokenize
        self._look = look
        self._seen: dict[int, Tokens] = {}
        self._control = ControlTokens(info.vocabulary.control)
        self._template, self.stops, self.note = _choose_template(info)

    def text(self, text: str) -> Tokens:
        """Raw text, in which control tokens do control. With none, the model starts freely."""
        return self._framed(
            self._tokenize([Span(well_formed(text) or self._info.vocabulary.bos_text)])
        )

    def chat(self, messages: Sequence[Message]) -> Tokens:
        pictures = {picture.key: picture for message in messages for picture in message.pictures}
        safe = [Message(message.role, self._marked(message)) for message in messages]
        try:
            prompt = self._template.render(safe)
        except TemplateError as error:
            raise TemplateError(
                f"The model's chat template refused this conversation: {error}. "
                "Start a new chat, or use the notebook."
            ) from None
        tokens: Tokens = ()
        for at, piece in enumerate(prompt.split(_PICTURE_MARK)):
            tokens += (
                self.picture(pictures[int(piece)])
                if at % 2
                else self._tokenize(self._control.spans(piece))
            )
        return self._framed(tokens)

    def picture(self, picture: Picture) -> Tokens:
        if not (self._info.sees and self._look):
            raise InputError(NO_EYES)
        if picture.key not in self._seen:
            if len(self._seen) >= _PICTURES_KEPT:
                self._seen = {}
            self._seen[picture.key] = self._look(picture)
        return self._seen.get(picture.key) or self._look(picture)

    def _marked(self, message: Message) -> str:
        """Its text, after a mark for each picture, which passes through any template."""
        marks = "".join(f"{_PICTURE_MARK}{each.key}{_PICTURE_MARK}" for each in message.pictures)
        return marks + self._control.disarm(well_formed(message.text).replace(_PICTURE_MARK, ""))

    def _framed(self, tokens: Tokens) -> Tokens:
        """Add the tokens that the model expects around a prompt, unless they are already there."""
        vocabulary = self._info.vocabulary
        if tokens[: len(vocabulary.opening)] != vocabulary.opening:
            tokens = vocabulary.opening + tokens
        # A decoder would take a closing token to mean that there is nothing left to write.
        return tokens + vocabulary.closing if self._info.encoder_decoder else tokens


def _choose_template(info: ModelInfo) -> tuple[ChatTemplate, tuple[str, ...], str | None]:
    reason = "This model has no chat template"
    if info.chat_template:
        try:
            own = ChatTemplate(info.chat_template, info.vocabulary)
            own.render([Message(Role.USER, "Hello")])
        except TemplateError as error:
            reason = f"This model's chat template does not work ({error})"
        else:
            return own, (), None
    if info.encoder_decoder:
        note = f"{reason}, so it gets the bare text of the messages."
        return ChatTemplate(BARE_SOURCE, info.vocabulary), (), note
    note = f"{reason}, so chats use the Alpaca format."
    return ChatTemplate(DEFAULT_SOURCE, info.vocabulary), DEFAULT_STOPS, note
