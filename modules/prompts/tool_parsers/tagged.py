"""Arguments as a series of tags, as Qwen3-Coder, GLM and DeepSeek write them."""

import contextlib
from dataclasses import dataclass

from .lark import Lark, lexeme
from .literals import JSON, objects_of, parse_literal
from .patterns import SPACE, any_of, flexible, literal
from .raw_strings import raw_string
from .scanner import Reader, Scanner, as_json
from .schema import Schema

KEY = r'[^<>"\n]{1,128}'


@dataclass(frozen=True)
class TaggedArguments:
    """An argument is `opening`, its key, a text before the value, the value, and `closing`.

    That text is `before_string`, or one of `before_other` where the format marks other types.
    `end` follows the last argument. With `cdata`, a string may be in a CDATA section.
    """

    opening: str
    before_string: str
    before_other: tuple[str, ...]
    closing: str
    end: str
    cdata: bool = False

    @property
    def after_head(self) -> str:
        return rf"\s*{any_of(map(flexible, (self.opening, self.end)))}"

    def read(self, scanner: Scanner, schema: Schema) -> Reader[None]:
        string, other = flexible(self.before_string), any_of(map(flexible, self.before_other))
        argument = rf"\s*{flexible(self.opening)}({KEY}?)(?:({string})|{other or string})"
        yield "{"
        separator = ""
        while match := (yield from scanner.accept(argument)):
            key = match[1].strip()
            yield f"{separator}{as_json(key)}: "
            if self.before_string.endswith("\n"):
                yield from scanner.accept(r"\r?\n")
            is_string = match[2] is not None if self.before_other else None
            yield from self._read_value(scanner, schema.member(key), is_string=is_string)
            separator = ", "
        yield from scanner.expect(rf"(?=\s*{flexible(self.end)})")
        yield "}"

    @property
    def _value_end(self) -> str:
        """A model may leave out the line break before the closing tag."""
        if self.closing == self.closing.lstrip():
            return literal(self.closing)
        return f"(?:{literal(self.closing)}|{literal(self.closing.lstrip())}(?={self.after_head}))"

    def _read_value(
        self, scanner: Scanner, schema: Schema, *, is_string: bool | None
    ) -> Reader[None]:
        """A string has no quotes, so unless the tag says, only the schema can tell 12 from "12"."""
        end = self._value_end
        if self.cdata and (yield from scanner.accept(r"<!\[CDATA\[")):
            end, is_string = rf"\]\]>{end}", True
        if is_string is None and "string" in schema.types and schema.types <= {"string", "null"}:
            is_null = "null" in schema.types and (
                yield from scanner.accept(f"(?=(null|None){end})")
            )
            is_string = not is_null
        is_other = is_string is False or "string" not in schema.types
        if is_string:
            yield '"'
            yield from scanner.stream_until(end)
            yield '"'
        elif is_other and (yield from scanner.accept(r"(?=\s*[\[{])")):
            yield from JSON.read_value(scanner)
            yield from scanner.expect(rf"\s*{flexible(self.closing)}")
        else:
            text = yield from scanner.read_until(end)
            yield as_json(typed_value(text, schema.part({}) if is_other else schema))

    def rule(self, lark: Lark, schema: Schema) -> str:
        def member(key: str, value: object) -> str:
            start = SPACE + flexible(self.opening) + key
            return lark.choice(self._value_rules(lark, start, schema.part(value)))

        return lark.choice(lark.members(each, member, KEY) for each in objects_of(schema))

    def _value_rules(self, lark: Lark, start: str, schema: Schema) -> list[str]:
        def before(text: str) -> str:
            return flexible(text) + literal(text[len(text.rstrip()) :])

        strings = [each for each in schema.alternatives if each["type"] == "string"]
        others = [each for each in schema.alternatives if each["type"] != "string"]
        key = lexeme(start + before(self.before_string))
        values = (raw_string(lark, each, self.closing, self.after_head) for each in strings)
        rules = [f"{key} {value}" for value in values]
        if others:
            key = lexeme(start + any_of(map(before, self.before_other or [self.before_string])))
            value = JSON.value_rule(lark, schema.part({"anyOf": others}))
            rules.append(f"{key} {value} {lexeme(SPACE + flexible(self.closing))}")
        return rules


def typed_value(text: str, schema: Schema) -> object:
    """The value that unquoted text stands for: itself, unless it reads as another allowed type."""
    with contextlib.suppress(ValueError):
        value = parse_literal(text)
        if not isinstance(value, str) and schema.allows_type_of(value):
            return value
    return text
