"""A chat template that keeps every message, whatever the order of roles."""

import itertools
import re
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from ..core.errors import TemplateError
from ..core.models import Vocabulary
from ..core.requests import Message, Role
from ..core.thinking import marks_for
from .roles import restatements
from .sandbox import SandboxedTemplate
from .turn import Turn

_MARKER = re.compile(r"@message(\d+)@")
_HERE = "\ufdd2"
_HELLO = (Message(Role.USER, "Hello"),)


class ChatTemplate:
    """What a template can do is found by trying it. Its name and its text would mislead."""

    def __init__(self, source: str, vocabulary: Vocabulary) -> None:
        self.marks = marks_for(source, vocabulary.control)
        self._template = SandboxedTemplate(source)
        self._vocabulary = vocabulary
        self.render(_HELLO)

    @cached_property
    def has_switch(self) -> bool:
        return self._tells_apart(Turn(thinking=True), Turn(thinking=False))

    @cached_property
    def has_effort(self) -> bool:
        return self._tells_apart(Turn(effort="low"), Turn(effort="high"))

    @cached_property
    def stops(self) -> tuple[str, ...]:
        """What it writes after a turn. A model may not count that among its end tokens."""
        turns = [Message(role, _HERE) for role in (Role.USER, Role.ASSISTANT, Role.USER)]
        try:
            gaps = self.render(turns).split(_HERE)[1:3]
        except TemplateError:
            return ()
        stops: list[str] = []
        for gap in filter(str.strip, gaps):
            sign = gap.strip().split("\n")[0].strip()
            tokens = [each for each in self._vocabulary.control if sign.startswith(each)]
            space = gap[: gap.index(sign)]
            stops += [max(tokens, key=len)] if tokens else [space + sign, space[-1:] + sign]
        return tuple(dict.fromkeys(stops))

    def render(self, messages: Sequence[Message], turn: Turn = Turn()) -> str:
        """The prompt for the next turn, from the first restatement that loses no message.

        Templates drop text without a word, so each one is tried on markers first.
        """
        if turn.speaker is Role.USER:
            messages = [*messages, Message(Role.USER, _HERE)]
        markers = [Message(m.role, f"@message{n}@") for n, m in enumerate(messages)]
        problem = TemplateError("it leaves some of the messages out")
        # Some templates take any list of tools, even an empty one, as a reason to describe them,
        # and others cannot do without a list.
        # Those of vision models may take a message only as a list of parts.
        for plainest, in_parts, has_list in itertools.product((False, True), repeat=3):
            fill = partial(self._fill, turn=turn, tools=[] if has_list else None, in_parts=in_parts)
            ways = (restatements(each, plainest=plainest) for each in (markers, messages))
            for probe, real in zip(*ways, strict=True):
                try:
                    filled = fill(probe)
                    # A template that expects a string would print a list as Python writes it.
                    if (
                        len(set(_MARKER.findall(filled))) == len(messages)
                        and "'type'" not in filled
                    ):
                        prompt = fill(real)
                        return prompt.rpartition(_HERE)[0] if turn.speaker is Role.USER else prompt
                except TemplateError as error:
                    problem = problem if in_parts else error
        raise problem

    def _tells_apart(self, one: Turn, other: Turn) -> bool:
        try:
            return self.render(_HELLO, one) != self.render(_HELLO, other)
        except TemplateError:
            return False

    def _fill(
        self, messages: Sequence[Message], turn: Turn, tools: list[object] | None, in_parts: bool
    ) -> str:
        variables: dict[str, Any] = {
            "bos_token": self._vocabulary.bos_text,
            "eos_token": self._vocabulary.eos_text,
            "add_generation_prompt": True,
            "documents": None,
            "tools": tools,
            "messages": [
                {
                    "role": str(m.role),
                    "content": [{"type": "text", "text": m.text}] if in_parts else m.text,
                }
                for m in messages
            ],
        }
        if turn.thinking is not None:
            variables |= {"enable_thinking": turn.thinking, "thinking": turn.thinking}
        if turn.effort:
            variables["reasoning_effort"] = turn.effort
        return self._template.render(variables)
