import pytest
from hypothesis import given
from hypothesis import strategies as st

from modules.core.generation.events import ReasoningDelta, TextDelta
from modules.core.generation.reasoning import markers_for
from modules.core.generation.requests import ReasoningMarkers
from modules.engine.output.detokenizer import Detokenizer

THINK = ReasoningMarkers("<think>", "</think>")
HARMONY = markers_for("<|channel|>analysis<|message|>", ())


def run(pieces, stops=(), **options):
    stream, sent = Detokenizer(stops, **options), []
    for piece in pieces:
        sent.append(stream.feed(piece))
        if stream.stop_string:
            break
    return ["".join(event.text for event in events) for events in [*sent, stream.flush()]]


def split(pieces, markers, stops=()):
    stream = Detokenizer(stops, markers)
    events = [event for piece in pieces for event in stream.feed(piece.encode())] + stream.flush()
    return tuple(
        "".join(e.text for e in events if type(e) is kind) for kind in (ReasoningDelta, TextDelta)
    )


def test_an_emoji_a_byte_at_a_time_comes_whole():
    assert run([bytes([byte]) for byte in "😀".encode()]) == ["", "", "", "😀", ""]


def test_an_incomplete_character_at_the_end_is_dropped():
    assert "".join(run([b"ok", "😀".encode()[:2]])) == "ok"


@pytest.mark.parametrize(
    ("pieces", "sent"),
    [
        ([b"Hi ", b"S", b"TO", b"P!"], ["Hi ", "", "", "", ""]),
        ([b"Hi STOP there"], ["Hi ", ""]),
        ([b"Hi ST", b"O"], ["Hi ", "", "STO"]),
        ([b"ST", b"STO", b"RM"], ["", "ST", "STORM", ""]),
    ],
    ids=["over three tokens", "inside a token", "near miss at the end", "released once"],
)
def test_stop_strings(pieces, sent):
    assert run(pieces, ["STOP", ""]) == sent


def test_only_the_first_space_is_dropped():
    assert "".join(run([b"", b"  a", b" b"], drop_first_space=True)) == " a b"


@given(st.text("ab😀é"), st.lists(st.text("ab😀", min_size=1, max_size=4), max_size=3), st.data())
def test_streamed_equals_whole(text, stops, data):
    whole = text.encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)))))
    pieces = [whole[a:b] for a, b in zip([0, *cuts], [*cuts, len(whole)], strict=True)]
    streamed = "".join(run(pieces, stops))
    assert streamed == "".join(run([whole], stops))
    assert not any(stop in streamed for stop in stops)
    assert streamed == text or any(text.startswith(streamed + stop) for stop in stops)


@pytest.mark.parametrize(
    ("text", "markers", "parts"),
    [
        ("\n<think>\nHm. STOP\n</think>\n\nYes", THINK, ("Hm. STOP", "Yes")),
        ("Hm</think>Yes", ReasoningMarkers("<think>", "</think>", begun=True), ("Hm", "Yes")),
        (" <thin ice", THINK, ("", " <thin ice")),
        ("Write <think> and </think>", THINK, ("", "Write <think> and </think>")),
        ("<think>Cut at </thi", THINK, ("Cut at", "")),
        (f"{HARMONY.opening}Hm{HARMONY.closing}{HARMONY.preambles[0]}Yes", HARMONY, ("Hm", "Yes")),
        ("<|channel|>final<|message|>Yes", HARMONY, ("", "Yes")),
    ],
)
def test_reasoning_is_parsed_the_same_however_the_text_is_split(text, markers, parts):
    for cut in range(len(text)):
        assert split([text[:cut], text[cut:]], markers, ["STOP"]) == parts
    assert split(text, markers, ["STOP"]) == parts


@given(st.integers(0, 120))
def test_reasoning_after_a_stop_string_is_left_out_wherever_the_pieces_end(at):
    text = f"{HARMONY.opening}First{HARMONY.closing}Yes. END no{HARMONY.closing}"
    text += f"{HARMONY.opening}Second"
    assert split([text[:at], text[at:]], HARMONY, ["END"]) == ("First", "Yes. ")
