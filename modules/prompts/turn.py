"""The turn that a model is to write."""

from dataclasses import dataclass

from ..core.chat_setup import DEFAULT_COMMAND, Mode
from ..core.requests import Role


@dataclass(frozen=True)
class Turn:
    """It has begun with `thought` and `start`, if given. An empty `template` is the model's own.

    `thinking` and `effort` are left to the template unless set.
    """

    speaker: Role = Role.ASSISTANT
    start: str = ""
    thought: str = ""
    mode: Mode = "instruct"
    user: str = "You"
    character: str = "Assistant"
    template: str = ""
    command: str = DEFAULT_COMMAND
    thinking: bool | None = None
    effort: str = ""

    def name_of(self, role: Role) -> str:
        return self.user if role is Role.USER else self.character
