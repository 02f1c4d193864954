"""The one way from text or messages to the tokens that a model reads."""

from collections.abc import Callable, Sequence

from ..core.errors import TemplateError
from ..core.models import ModelInfo
from ..core.requests import Message, Role, Span, Tokens
from ..core.text import well_formed
from .control import ControlTokens
from .template import BARE_SOURCE, DEFAULT_SOURCE, DEFAULT_STOPS, ChatTemplate


class PromptBuilder:
    """`note` tells the user when the template is not the model's own; `stops` then end a turn."""

    def __init__(self, info: ModelInfo, tokenize: Callable[[Sequence[Span]], Tokens]) -> None:
        self._info = info
        self._tokenize = tokenize
        self._control = ControlTokens(info.vocabulary.control)
        self._template, self.stops, self.note = _choose_template(info)

    def text(self, text: str) -> Tokens:
        """Raw text, in which control tokens do control. With none, the model starts freely."""
        return self._framed([Span(well_formed(text) or self._info.vocabulary.bos_text)])

    def chat(self, messages: Sequence[Message]) -> Tokens:
        safe = [Message(m.role, self._control.disarm(well_formed(m.text))) for m in messages]
        try:
            prompt = self._template.render(safe)
        except TemplateError as error:
            raise TemplateError(
                f"The model's chat template refused this conversation: {error}. "
                "Start a new chat, or use the notebook."
            ) from None
        return self._framed(self._control.spans(prompt))

    def _framed(self, spans: Sequence[Span]) -> Tokens:
        """Add the tokens that the model expects around a prompt, unless they are already there."""
        tokens, vocabulary = self._tokenize(spans), self._info.vocabulary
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
