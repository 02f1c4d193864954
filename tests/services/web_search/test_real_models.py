"""A real model that has no tool calls, and the real ranking models, over a stand-in web."""

from contextlib import closing

import pytest

from modules.core.paths import Paths
from modules.services.app import Services
from modules.services.web_search.tools import WEB
from tests import real_models
from tests.chats import finished
from tests.flags import flags_with
from tests.internet import FETCHER, article, ferry_site, use_searxng
from tests.retrieval import cited
from tests.tools import ask, chat_with


@pytest.fixture(scope="module")
def flags():
    return flags_with(
        embedding_model=str(real_models.folder(real_models.EMBEDDING)),
        rerank_model=str(real_models.folder(real_models.RERANKER)),
    )


@pytest.mark.thorough
def test_a_small_model_answers_from_a_page_that_was_asked_about_in_other_words(
    tmp_path, chat_gguf, flags, internet
):
    with closing(Services(Paths.locate(tmp_path), flags, fetcher=FETCHER)) as services:
        services.switcher.load(str(chat_gguf)).result()
        services.sampling.change({"temperature": 0, "max_new_tokens": 40})
        use_searxng(services, ferry_site(internet))
        ask(services, chat := chat_with(services, WEB.id), "What time does the boat leave?")
        reply = finished(services, chat)
        assert len(reply.info.source_notes) == 1
        assert "sails at noon" in cited(reply)[0].text
        assert "Paragraph 0 " not in cited(reply)[0].text

        # A model this small is misled by the other paragraphs of even one passage. It can
        # copy a time, but takes "noon" for 12:30.
        internet.serve("/ferry", article("Timetable", "The ferry to Mull sails at 9:47."))
        ask(services, chat := chat_with(services, WEB.id), "What time does the boat leave?")
        assert "9:47" in finished(services, chat).text
