from hypothesis import given
from hypothesis import strategies as st

from modules.web.markdown import GrowingMarkdown, make_parser

PARTS = ["text", "\n", "\n\n", "- ", "1. ", "2", "```", "    ", "> ", "# ", "===", "|a|\n|-|", "**"]
PARSER = make_parser()


@given(st.lists(st.sampled_from(PARTS), max_size=25))
def test_streamed_equals_whole(parts):
    growing, settled, text = GrowingMarkdown(PARSER), "", ""
    for character in "".join(parts):
        text += character
        final, rest = growing.update(text)
        settled += final
        assert settled + rest == PARSER.render(text)


def test_finished_blocks_are_sent_once():
    growing = GrowingMarkdown(PARSER)
    assert growing.update("one\n\ntwo\n") == ("<p>one</p>\n", "<p>two</p>\n")
    assert growing.update("one\n\ntwo\n!") == ("", "<p>two<br>\n!</p>\n")


def test_nothing_in_a_reply_can_run():
    html = PARSER.render('<script>x</script> [a](javascript:x) [b](/"x)\n```<i>\n<b>\n```')
    assert not any(bad in html for bad in ("<script", 'href="javascript', '/"x', "<i>", "<b>"))
