"""Calls as models really write them."""

import json

import pytest

from modules.core.generation.events import TextDelta, ToolCallEvent, ToolCallStart
from modules.core.generation.messages import Message, Role
from modules.core.generation.sampling import Sampling
from modules.core.generation.tools import Tool, ToolCall, ToolResult
from modules.core.generation.turn import TurnOptions
from modules.prompts.templates.tool_support import ToolSupport
from modules.prompts.tool_parsers.parser import ToolCallParser
from tests.events import END
from tests.prompts.builders import SILENT, STRICT, builder
from tests.prompts.replies import CODER, GEMMA, GPT_OSS, HERMES, LLAMA, QWEN, TIDES, Chat
from tests.scripted import TEMPLATE

CALL = ToolCall("tides", {"port": "Oban"})
JSON = '{"port": "Oban"}'
XML = (
    "<tool_call>\n<function=tides>\n<parameter=port>\nOban\n</parameter>\n</function>\n</tool_call>"
)
TAGGED_JSON = f'<tool_call>\n{{"name": "tides", "arguments": {JSON}}}\n</tool_call>'
NEXT = "<|end|><|start|>assistant"
ANALYSIS, REMARK = "<|channel|>analysis<|message|>", "<|channel|>commentary<|message|>"
HARMONY = f"<|channel|>commentary to=functions.tides <|constrain|>json<|message|>{JSON}"
WRITTEN = [
    (HERMES, TAGGED_JSON),
    (HERMES, f'<tool_call>[{{"name":"tides","parameters":{JSON}}}]</tool_call>'),
    (QWEN, XML),
    (QWEN, XML.removeprefix("<tool_call>\n")),
    (QWEN, TAGGED_JSON),
    (GEMMA, '<|tool_call>call:tides{port:<|"|>Oban<|"|>}<tool_call|>'),
    (GEMMA, '<|tool_call>call:tides{"port":"Oban"}<tool_call|>'),
    (LLAMA, f'<|python_tag|>{{"type": "function", "name": "tides", "parameters": {JSON}}}'),
    ("Mistral-Small-3.2-24B-Instruct-2506", f"[TOOL_CALLS]tides[CALL_ID]a1B2c3D4e[ARGS]{JSON}"),
    (
        "GLM-4.7-Flash",
        "<tool_call>tides\n<arg_key>port</arg_key>\n<arg_value>Oban</arg_value></tool_call>",
    ),
]


def unconstrained(text):
    """The events for a remote model's text, which no grammar has held."""
    parser = ToolCallParser(ToolSupport().formats, [TIDES])
    return [event for item in (*map(TextDelta, text), END) for event in parser(item)][:-1]


@pytest.mark.parametrize(("template", "call"), WRITTEN)
def test_calls_come_after_a_remark_and_several_at_once(template, call):
    text = f"Let me look.\n{call}\n{call}"
    chat = Chat(template, thinking=False)
    assert chat.parse(chat.allowed(text)) == ("", "Let me look.", [CALL, CALL])
    single = Chat(template, thinking=False, only_one_call=True)
    assert single.parse(text)[2] == single.parse(single.allowed(text))[2] == [CALL]
    assert single.allowed(text).count("Oban") == 1


@pytest.mark.parametrize("after", ["", "\n</think>", "\n</think>\n\nDone."])
def test_a_call_may_come_before_the_reasoning_has_closed(after):
    assert Chat(QWEN).parse(f"Check it.\n{XML}{after}") == ("Check it.", "", [CALL])


@pytest.mark.parametrize(
    "mention", ["Use <tool_call> here.", "<tool_call>\n<function=NAME>", "`<function=tides>` it is"]
)
def test_a_mention_in_the_reasoning_is_no_call(mention):
    chat, text = Chat(QWEN), f"{mention}\n</think>\n\nNo."
    assert chat.allowed(text) == text
    assert chat.parse(text) == (" ".join(mention.split()), "No.", [])


@pytest.mark.parametrize(
    "text", ['{"name": "Ann"} it is', "A <tool_call> tag, or `<tool_call>`", "[1] a <tool ", "json"]
)
@pytest.mark.parametrize("template", [HERMES, LLAMA])
def test_what_is_no_call_stays_text(template, text):
    chat = Chat(template)
    assert chat.parse(chat.allowed(text)) == ("", text.strip(), [])


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        (f"{REMARK}One.{NEXT}{REMARK}Two.", "", "One. Two."),
        (f"{ANALYSIS}Hm.{NEXT}{ANALYSIS}So.", "Hm. So.", ""),
        (
            f"{ANALYSIS}Hm.{NEXT}{REMARK}One.{NEXT}{ANALYSIS}With {JSON}.",
            f"Hm. With {JSON}.",
            "One.",
        ),
    ],
)
def test_gpt_oss_may_write_several_messages_before_a_call(text, reasoning, answer):
    chat, text = Chat(GPT_OSS), f"{text}{NEXT}{HARMONY}"
    assert chat.parse(chat.allowed(text)) == (reasoning, answer, [CALL])


@pytest.mark.parametrize("text", [f"A turn ends with {NEXT}, and so on.", "It ends with <|end|>"])
def test_another_model_may_quote_gpt_oss(text):
    assert Chat(HERMES).parse(text) == ("", text, [])


@pytest.mark.parametrize(
    ("schema", "written", "meant"),
    [
        ({"$ref": "#/$defs/Size"}, "40", "40"),
        ({"allOf": [{"$ref": "#/$defs/Size"}]}, "40", "40"),
        ({"anyOf": [{"$ref": "#/$defs/Size"}, {"type": "null"}]}, "40", "40"),
        ({"anyOf": [{"$ref": "#/$defs/Size"}, {"type": "null"}]}, "None", None),
        ({"type": ["string", "integer"]}, "40", 40),
        ({"type": ["string", "integer"]}, "true", "true"),
        ({"type": "string"}, "null", "null"),
        ({"type": "string"}, "", ""),
        ({"type": "string"}, "<parameter>a</parameter> b", "<parameter>a</parameter> b"),
        ({"type": "boolean"}, "True", True),
        ({"$ref": "#/properties/port"}, "[1]", [1]),
    ],
)
def test_an_unquoted_argument_is_typed_by_its_schema(schema, written, meant):
    tool = Tool("tides", "", {"properties": {"port": schema}, "$defs": {"Size": {"enum": ["40"]}}})
    chat = Chat(CODER, tools=(tool,))
    (call,) = chat.parse(chat.allowed(XML.replace("Oban", written)))[2]
    assert json.dumps(call.arguments) == json.dumps({"port": meant})


@pytest.mark.parametrize(("template", "call"), WRITTEN)
def test_an_argument_may_hold_a_stop_string_a_marker_or_another_call(template, call):
    inner = "STOP </think> <function=rm> rm[ARGS]{}"
    tools, sampling = (TIDES, Tool("rm")), Sampling(stop=("STOP",))
    chat = Chat(template, tools=tools, sampling=sampling)
    assert chat.parse(call.replace("Oban", inner))[2] == [ToolCall("tides", {"port": inner})]


def test_gemmas_bare_keys_may_be_any_text():
    (call,) = Chat(GEMMA).parse("<|tool_call>call:tides{at:{$x.é:None,a b:[1,2]}}")[2]
    assert call.arguments == {"at": {"$x.é": None, "a b": [1, 2]}}


@pytest.mark.parametrize("value", ["NaN", "1e999", r'"\ud83d"', '"Oban', "[" * 5000, "Oban"])
def test_without_a_grammar_a_broken_call_stays_text(value):
    text = TAGGED_JSON.replace('"Oban"', value)
    assert "".join(event.text for event in unconstrained(text)) == text


@pytest.mark.parametrize("arguments", [JSON, json.dumps(JSON), "{'port': 'Oban',}"])
def test_without_a_grammar_a_call_is_sent_once_it_is_whole(arguments):
    start, delta, end = unconstrained(
        f'```json\n{{"name": "tides", "arguments": {arguments}}}\n```'
    )
    assert (start, delta.text, end) == (
        ToolCallStart(end.call.id, "tides"),
        JSON,
        ToolCallEvent(CALL),
    )


@pytest.mark.parametrize(
    ("text", "answer"),
    [('```json\n{"a": "`"}\n```\n', '{"a": "`"}'), ('"```"', '"```"'), ("``", "``")],
)
def test_a_fence_around_a_json_answer_is_removed(text, answer):
    chat = Chat(HERMES, tools=(), thinking=False, sampling=Sampling(json_schema="{}"))
    assert chat.parse(text) == ("", answer, [])


NATIVE = """{{ tools | tojson }}{% for m in messages %}[{{ m.role }} {{ m.content }}\
{{ m.tool_call_id }}{% for c in m.tool_calls %}\
{{ c.id }} {{ c.function | tojson }}{% endfor %}]{% endfor %}"""


@pytest.mark.parametrize("template", [NATIVE, TEMPLATE, STRICT, SILENT, None])
def test_tools_calls_and_results_reach_any_prompt(template):
    messages = [
        Message.of(Role.USER, "Rain?"),
        Message.of(Role.ASSISTANT, CALL),
        Message.of(Role.TOOL, ToolResult(CALL.id, CALL.name, "Sleet")),
    ]
    text = builder(template).render(messages, TurnOptions(tools=(TIDES,))).text
    assert all(part in text for part in ("days", "Rain?", JSON, "Sleet"))
    assert ("<tool_response>" in text) == (template != NATIVE)


def test_a_value_may_begin_with_its_closing_tag_whole_or_streamed():
    text = XML.replace("Oban", "</parameter>Oban")
    expected = ("", "", [ToolCall("tides", {"port": "</parameter>Oban"})])
    assert Chat(QWEN, thinking=False).parse(text) == expected


def test_a_call_is_found_after_one_whose_quoted_arguments_end_early():
    text = TAGGED_JSON.replace(JSON, json.dumps(JSON[:-5])) + TAGGED_JSON
    for pieces in (text, [text]):
        events = unconstrained(pieces)
        assert [each.call for each in events if isinstance(each, ToolCallEvent)] == [CALL]


def test_a_call_with_an_endless_number_is_text_before_the_reply_ends():
    text = TAGGED_JSON.replace('"Oban"', "2" * 5000)[:1000]
    parser = ToolCallParser(ToolSupport().formats, [TIDES])
    assert "".join(event.text for event in parser(TextDelta(text))) == text
