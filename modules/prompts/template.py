"""A chat template that keeps every message, whatever the order of roles."""

import itertools
import re
from collections.abc import Sequence
from functools import partial

from ..core.errors import TemplateError
from ..core.models import Vocabulary
from ..core.requests import Message
from .roles import restatements
from .sandbox import SandboxedTemplate

# Alpaca's layout, which models without a template have most often seen.
DEFAULT_SOURCE = """\
{% if messages[0].role != "system" %}
Below is an instruction that describes a task. \
Write a response that appropriately completes the request.

{% endif %}
{% for message in messages %}
{{ {"system": "", "user": "### Instruction:\\n", "assistant": "### Response:\\n"}[message.role] }}\
{{ message.content }}

{% endfor %}
### Response:

"""
DEFAULT_STOPS = ("\n\n### Instruction", "\n### Instruction", "\n\n### Response", "\n### Response")

# An encoder-decoder model is trained to answer its bare input.
BARE_SOURCE = '{{ messages | map(attribute="content") | join("\\n\\n") }}'

_MARKER = re.compile(r"@message(\d+)@")


class ChatTemplate:
    def __init__(self, source: str, vocabulary: Vocabulary) -> None:
        self._template = SandboxedTemplate(source)
        self._variables = {
            "bos_token": vocabulary.bos_text,
            "eos_token": vocabulary.eos_text,
            "add_generation_prompt": True,
            "documents": None,
        }

    def render(self, messages: Sequence[Message]) -> str:
        """The prompt for the next reply, from the first restatement that loses no message.

        Templates drop text without a word, so each one is tried on markers first.
        """
        markers = [Message(m.role, f"@message{n}@") for n, m in enumerate(messages)]
        problem = TemplateError("it leaves some of the messages out")
        # Some templates take any list of tools, even an empty one, as a reason to describe them,
        # and others cannot do without a list.
        # Those of vision models may take a message only as a list of parts.
        for in_parts, has_list in itertools.product((False, True), repeat=2):
            fill = partial(self._fill, tools=[] if has_list else None, in_parts=in_parts)
            for probe, real in zip(restatements(markers), restatements(messages), strict=True):
                try:
                    filled = fill(probe)
                    # A template that expects a string would print a list as Python writes it.
                    if (
                        len(set(_MARKER.findall(filled))) == len(messages)
                        and "'type'" not in filled
                    ):
                        return fill(real)
                except TemplateError as error:
                    problem = problem if in_parts else error
        raise problem

    def _fill(self, messages: Sequence[Message], tools: list[object] | None, in_parts: bool) -> str:
        plain = [
            {
                "role": str(m.role),
                "content": [{"type": "text", "text": m.text}] if in_parts else m.text,
            }
            for m in messages
        ]
        return self._template.render({**self._variables, "messages": plain, "tools": tools})
