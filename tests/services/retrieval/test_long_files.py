"""An attachment that is too long for the context, from its upload to its erasure."""

import json
import weakref
from pathlib import PurePath

import pytest

from modules.core.errors import DownloadError
from modules.core.generation.citations import quote_passages
from modules.core.generation.events import StopReason
from modules.documents.document import Document, Section
from modules.services.retrieval.indexer import StoredFile
from modules.store.formats.detection import recognise
from tests.chats import finished, stored
from tests.retrieval import FACTS, cited, long_text, pages
from tests.running import wait_until

KITTEN = "Where are the cat naps taken?"


@pytest.fixture
def file(services, load_scripted, fake_models):
    load_scripted("See [1].", context_length=8192, batch_size=512).result()
    return services.composer.attach(None, long_text().encode(), "report.pdf")


def ask(services, text, *attachments, chat=None):
    parent = services.chats.get(chat).head
    chat, _ = services.conversations.send(chat, parent, text, attachments)
    reply = finished(services, chat)
    assert reply.info.problem is None
    return chat, reply


def prompt_of(services, chat, reply):
    return services.conversations.prompt(chat, reply.info.prompt)


def index_of(services, file):
    (use,) = services.composer.file_uses(services.chats.get(None), None, [file])
    return use.index


def indexed_batches(services):
    with services._database.transaction() as db:
        return db.execute("SELECT count(*) FROM embeddings").fetchone()[0]


def files_with(services, data):
    files = (path for path in services.paths.data.rglob("*") if path.is_file())
    return [path.name for path in files if data in path.read_bytes()]


def test_each_question_gets_its_passages_and_regenerate_searches_again(services, file, fake_models):
    chat, reply = ask(services, KITTEN, file)
    best, prompt = cited(reply)[0], prompt_of(services, chat, reply)
    assert (best.number, best.label, len(cited(reply))) == (1, "report.pdf, Page 7", 5)
    assert prompt.index(FACTS[7]) < prompt.index(KITTEN)
    assert (prompt.count("Ordinary"), reply.text, reply.info.source_notes) == (5, "See [1].", ())
    assert services.file_search.excerpt(chat, best.file, best.start, best.text) is not None

    _, second = ask(services, "zx81q", chat=chat)
    assert cited(second)[0].place == "Page 90"
    assert second.info.cached_tokens >= reply.info.prompt_tokens
    assert "Page 90" in [each.place for each in cited(ask(services, "And why?", chat=chat)[1])]

    services.chat_settings.change(chat, {"passages": 2})
    services.conversations.regenerate(chat, reply.id, start="See")
    again = finished(services, chat)
    assert (len(cited(again)), again.text) == (2, "See [1].")
    services.conversations.continue_reply(chat, again.id)
    assert cited(finished(services, chat)) == cited(again)

    assert cited(ask(services, "", file)[1])[0].place == "Page 1"
    assert len(fake_models.embedded) == 100


def test_the_meter_and_prefill_agree_with_the_turn(services, file):
    short = services.composer.attach(None, b"A short note. " * 20, "note.txt")
    new = services.chats.get(None)
    whole, searched = services.composer.file_uses(new, None, [short, file])
    assert (whole.index, searched.index is None) == (None, False)
    preview = services.composer.preview(new, None, KITTEN, [short, file])
    chat, reply = ask(services, KITTEN, short, file)
    assert preview.problem is None
    assert preview.tokens < reply.info.prompt_tokens <= preview.tokens + preview.passage_tokens
    assert "A short note. " * 19 in prompt_of(services, chat, reply)


def test_stop_ends_indexing_at_once_and_the_next_reply_resumes_it(services, file, fake_models):
    fake_models.pause_after = 32
    chat, reply = services.conversations.send(None, None, KITTEN, [file])
    turn = services.conversations.turn(chat, reply)
    wait_until(lambda: getattr(turn.state.progress, "fraction", None) == 0.32)
    assert turn.state.progress.label == "Indexing report.pdf"
    services.conversations.stop(chat)
    assert finished(services, chat).info.reason is StopReason.CANCELLED
    wait_until(lambda: index_of(services, file).state == "incomplete")

    fake_models.proceed.set()
    wait_until(lambda: indexed_batches(services) == 2)
    services.conversations.continue_reply(chat, reply)
    assert cited(finished(services, chat))[0].place == "Page 7"
    assert (index_of(services, file).state, len(fake_models.embedded)) == ("ready", 100)


def test_a_paused_index_is_used_as_far_as_it_goes(services, file, fake_models):
    fake_models.pause_after = 32
    wait_until(lambda: index_of(services, file).fraction == 0.32)
    chat, _ = services.conversations.send(None, None, "zx81q", [file])
    services.file_search.set_indexing(chat, file.file, False)
    reply = finished(services, chat)
    assert "Page 90" in [each.place for each in cited(reply)[:2]]
    assert "report.pdf is 32% indexed" in reply.info.source_notes[0]
    fake_models.proceed.set()
    services.file_search.set_indexing(chat, file.file, True)
    wait_until(lambda: index_of(services, file).state == "ready")


def test_a_paused_index_keeps_no_text_in_memory(services, file, fake_models, monkeypatch):
    class Text(str):
        pass

    held = weakref.WeakSet()
    read = StoredFile.text
    monkeypatch.setattr(StoredFile, "text", lambda it: held.add(text := Text(read(it))) or text)
    fake_models.pause_after = 1
    wait_until(lambda: index_of(services, file).fraction)
    services.file_search.set_indexing(None, file.file, False)
    assert held
    fake_models.proceed.set()
    wait_until(lambda: not held, seconds=10)


def test_keywords_work_during_the_download_and_offline(services, file, fake_models):
    fake_models.is_here = False
    assert index_of(services, file).state == "downloading"
    chat, reply = ask(services, "When does zx81q arrive?", file)
    assert cited(reply)[0].place == "Page 90"
    assert reply.info.source_notes == (
        "The search was by keyword only. all-MiniLM-L6-v2 is still downloading.",
    )

    fake_models.download_error = DownloadError("You are offline.")
    fake_models.downloaded.set()
    wait_until(lambda: index_of(services, file).problem == "You are offline.")
    _, reply = ask(services, "Which boilers?", chat=chat)
    assert cited(reply)[0].place == "Page 7"
    assert reply.info.source_notes == ("The search was by keyword only. You are offline.",)

    wait_until(lambda: index_of(services, file).state == "failed")
    fake_models.download_error = None
    services.file_search.set_indexing(chat, file.file, True)
    wait_until(lambda: index_of(services, file).state == "ready")


def test_citations_are_exported_and_are_erased_with_their_file(services, file):
    chat, reply = ask(services, KITTEN, file)
    markdown = services.chats.markdown(chat)
    assert markdown.index("See [1].") < markdown.index("[1] report.pdf, Page 7")
    export = b"".join(services.import_export.export())
    assert json.dumps(FACTS[7])[1:-1].encode() in export
    with services._database.transaction() as db:
        (vectors,) = db.execute("SELECT vectors FROM embeddings").fetchone()
    at = next(at for at, byte in enumerate(vectors) if byte)
    sample = vectors[at : at + 1000]
    assert files_with(services, sample)

    services.conversations.delete(chat, reply.parent)
    services.chats.empty_trash()
    assert [(each.text, cited(each)) for each in stored(services, chat)] == [("See [1].", ())]
    assert files_with(services, b"boiler") + files_with(services, sample) == []

    services.chats.trash(chat)
    services.chats.empty_trash()
    services.import_export.import_items(recognise(export, PurePath("export.json")))
    assert cited(stored(services, chat)[-1]) == cited(reply)


def test_a_search_past_its_limit_leaves_out_the_oldest_file(services, file, monkeypatch):
    monkeypatch.setattr("modules.services.chat.file_search.MAX_SEARCHED_CHARACTERS", 15_000)
    newer = services.composer.attach(None, long_text(101).encode(), "newer.pdf")
    _, reply = ask(services, KITTEN, file, newer)
    assert {each.title for each in cited(reply)} == {"newer.pdf"}
    assert reply.info.source_notes[0].endswith("so it left out report.pdf.")


def test_progress_still_shows_if_the_chat_model_is_unloaded(services, file, fake_models):
    fake_models.pause_after = 32
    wait_until(lambda: index_of(services, file).fraction == 0.32)
    services.pool.unload_all()
    assert index_of(services, file).state == "indexing"
    fake_models.proceed.set()


def test_a_temporary_chat_indexes_in_memory(services, load_scripted, fake_models):
    load_scripted("Yes.", context_length=8192, batch_size=512).result()
    chat = services.chats.new(temporary=True)
    file = services.composer.attach(chat, long_text().encode(), "report.pdf")
    assert cited(ask(services, KITTEN, file, chat=chat)[1])[0].place == "Page 7"
    assert (indexed_batches(services), files_with(services, b"boiler")) == (0, [])
    services.chats.trash(chat)
    assert (
        services.chat_storage.temporary.embeddings.read(file.file, services.retriever.method())
        is None
    )


def ask_in_a_short_context(services, load_scripted, context_length):
    """Each page is one passage of nearly 600 characters, and a token is a character."""
    load_scripted("See [1].", context_length=context_length).result()
    texts = [f"{text} {'And so it goes on. ' * 24}".strip() for text in pages(10)]
    sections = (Section(text, "page", n) for n, text in enumerate(texts, start=1))
    file = services.composer.attach(None, Document(tuple(sections)).text.encode(), "report.pdf")
    return texts, *ask(services, KITTEN, file)


def test_the_best_passage_is_shortened_if_none_fits_whole(services, load_scripted, fake_models):
    texts, chat, reply = ask_in_a_short_context(services, load_scripted, 1500)
    (citation,) = cited(reply)
    assert FACTS[7] in citation.text
    assert texts[6].startswith(citation.text)
    assert len(quote_passages([citation])) == 1500 // 3
    assert citation.quoted() in prompt_of(services, chat, reply)


def test_a_note_says_when_there_is_no_room_for_a_passage(services, load_scripted, fake_models):
    _, _, reply = ask_in_a_short_context(services, load_scripted, 900)
    assert not cited(reply)
    assert reply.info.source_notes[0].startswith("No passage fits in the context.")
