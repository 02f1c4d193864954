"""A passage that a reply was given to answer from, and how the model reads it."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, replace

# Told only to cite the passages, a small model copies one out with its tags, and does not answer.
_INSTRUCTION = (
    "Use the passages above where they help. "
    "Answer in plain sentences, and end each with its passage's number, as in [1]."
)


@dataclass(frozen=True)
class Citation:
    """`title` is a file's name or a web page's title, and `text` is the passage.

    A web page has a `url`. In a file, `place` is a label such as "Page 12". An attachment also has
    its hash in `file`, and the passage begins `start` characters into its text.
    `number` is unique in the reply, and is what the model writes to cite it.
    """

    title: str
    text: str
    url: str = ""
    place: str = ""
    file: str = ""
    start: int = 0
    number: int = 0

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.title or self.url, self.place]))

    def quoted(self) -> str:
        source = html.escape(" ".join(filter(None, [self.label, self.url])))
        return f'<passage number="{self.number}" source="{source}">\n{self.text}\n</passage>'


def numbered(citations: Sequence[Citation], after: Sequence[object] = ()) -> list[Citation]:
    """The numbers go on from those among the parts in `after`."""
    last = max((part.number for part in after if isinstance(part, Citation)), default=0)
    return [replace(each, number=number) for number, each in enumerate(citations, last + 1)]


def quote_passages(citations: Sequence[Citation]) -> str:
    return "\n".join([*(each.quoted() for each in citations), _INSTRUCTION]) if citations else ""
