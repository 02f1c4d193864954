"""Arguments as one object: in JSON, or in a notation like it, such as Python's or Gemma's."""

import json

from .lark import Lark, lexeme, repeated
from .patterns import SPACE, literal
from .scanner import MalformedCallError, Reader, Scanner, as_json, collect_string
from .schema import Node, Schema

PYTHON_NAMES = {"True": "true", "False": "false", "None": "null"}
COMMA = lexeme(f"{SPACE},")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_ESCAPE = r"(?s)u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[^ux]"
# A number, or a name such as `true`. It is matched again as it grows, so its length has a limit.
_WORD = r"\s*([\w.+-]{1,400})(?=[^\w.+-])"
_SURROGATE_PAIR = r"u[dD][89abAB]\w\w\\u\w{4}"


class JsonArguments:
    """It also takes Python's True, False and None, and reads single quotes and bare keys."""

    opening = "{"
    after_head = r'\s*(?:\{|"\s*\{)'
    # A quote token between which nothing is escaped.
    raw_quote = ""
    any_key = r"""[^"'\\\x00-\x1f]{1,256}"""

    def read(self, scanner: Scanner, schema: Schema) -> Reader[None]:
        if (yield from scanner.accept(r'\s*"')):  # OpenAI's API puts the object in a string.
            text = yield from collect_string(self.read_string(scanner, '"'))
            scanner = Scanner(text, has_ended=True)
        yield from scanner.expect(r"\s*\{")
        yield from self._read_object(scanner)

    def read_value(self, scanner: Scanner) -> Reader[None]:
        if quote := (yield from scanner.accept(self._quote)):
            yield '"'
            yield from self.read_string(scanner, quote[1])
            yield '"'
        elif (yield from scanner.accept(r"\s*\{")):
            yield from self._read_object(scanner)
        elif (yield from scanner.accept(r"\s*\[")):
            yield from self._read_array(scanner)
        else:
            word = (yield from scanner.expect(_WORD))[1]
            yield as_json(json.loads(PYTHON_NAMES.get(word, word)))

    def read_string(self, scanner: Scanner, quote: str, before: str = "") -> Reader[None]:
        """Yield the inside of a string. It ends at a quote that the pattern `before` follows."""
        if quote == self.raw_quote:
            yield from scanner.stream_until(literal(quote))
            return
        while (yield from scanner.stream_until(rf"\\|{quote}(?={before})"))[0] != quote:
            escape = yield from scanner.accept(_SURROGATE_PAIR)
            escape = escape or (yield from scanner.accept(_ESCAPE))
            yield as_json(_unescaped(escape[0]) if escape else "\\")[1:-1]

    @property
    def _quote(self) -> str:
        return rf"""\s*({literal(self.raw_quote or '"')}|["'])"""

    def _read_object(self, scanner: Scanner) -> Reader[None]:
        yield "{"
        separator = ""
        while not (yield from scanner.accept(r"\s*,?\s*\}")):
            if separator:
                yield from scanner.expect(r"\s*,")
            if quote := (yield from scanner.accept(self._quote)):
                key = yield from collect_string(self.read_string(scanner, quote[1]))
                yield from scanner.expect(r"\s*:")
            else:
                key = (yield from scanner.expect(r"([^{}\[\],:]{1,256}):"))[1].strip()
            yield f"{separator}{as_json(key)}: "
            yield from self.read_value(scanner)
            separator = ", "
        yield "}"

    def _read_array(self, scanner: Scanner) -> Reader[None]:
        yield "["
        is_first = True
        while not (yield from scanner.accept(r"\s*,?\s*\]")):
            if not is_first:
                yield from scanner.expect(r"\s*,")
                yield ", "
            yield from self.read_value(scanner)
            is_first = False
        yield "]"

    def rule(self, lark: Lark, schema: Schema) -> str:
        return lark.choice(self.object_rule(lark, schema, each) for each in objects_of(schema))

    def object_rule(self, lark: Lark, schema: Schema, node: Node) -> str:
        def member(key: str, value: object) -> str:
            start = lexeme(f"{SPACE}{self.key_pattern(key)} ?:{SPACE}")
            return lark.rule(f"{start} {self.value_rule(lark, schema.part(value))}")

        members = lark.members(node, member, self.any_key, COMMA)
        return f"{lexeme(SPACE + literal('{'))} {members} {lexeme(SPACE + literal('}'))}"

    def key_pattern(self, key: str) -> str:
        return f'"{key}"'

    def value_rule(self, lark: Lark, schema: Schema) -> str:
        """llguidance's own JSON has an object's keys in one order, so it gets only the leaves."""

        def build() -> str:
            return lark.choice(self._typed_rule(lark, schema, each) for each in schema.alternatives)

        node = json.dumps(schema.node)
        root = id(schema.root) if '"$ref"' in node else None
        return lark.once((type(self), root, node), build)

    def string_rule(self, lark: Lark, node: Node) -> str:
        return lark.json(node)

    def _typed_rule(self, lark: Lark, schema: Schema, node: Node) -> str:
        match node["type"]:
            case "string":
                return self.string_rule(lark, node)
            case "null" | "boolean":
                values = node.get("enum", [None] if node["type"] == "null" else [True, False])
                return " | ".join(f'"{each}" | "{json.dumps(each)}"' for each in values)
            case "object" if "enum" not in node:
                return self.object_rule(lark, schema, node)
            case "array" if "enum" not in node:
                return self._array_rule(lark, schema, node)
        return lark.json(node)

    def _array_rule(self, lark: Lark, schema: Schema, node: Node) -> str:
        comma, items = lexeme(f"{SPACE},{SPACE}"), node.get("prefixItems") or node.get("items", {})
        if isinstance(items, list):
            inside = f" {comma} ".join(self.value_rule(lark, schema.part(each)) for each in items)
        else:
            inside = repeated(self.value_rule(lark, schema.part(items)), comma, node)
        return f"{lexeme(literal('[') + SPACE)} {inside} {lexeme(SPACE + literal(']'))}"


JSON = JsonArguments()


def objects_of(schema: Schema) -> list[Node]:
    """The forms of a tool's arguments. A tool takes only those that its schema names."""
    objects = [each for each in schema.alternatives if each["type"] == "object"] or [{}]
    return [{"additionalProperties": "patternProperties" in each} | each for each in objects]


def parse_literal(text: str) -> object:
    """A ValueError if the text is not one value."""
    scanner = Scanner(f"{text} ", has_ended=True)
    value = json.loads("".join(piece or "" for piece in JSON.read_value(scanner)))
    if scanner.rest.strip():
        raise MalformedCallError
    return value


def _unescaped(escape: str) -> str:
    if escape[0] == "x":
        return chr(int(escape[1:], 16))
    if escape[0] == "u":
        text: str = json.loads(f'"\\{escape}"')
        return text.encode().decode()  # Half a surrogate pair raises. No client can be sent one.
    return _ESCAPED.get(escape) or (escape if escape in "\"'\\/" else f"\\{escape}")
