import pytest

from modules.core.errors import NotFoundError
from modules.store.chats import ChatStore


@pytest.fixture
def store(database):
    return ChatStore(database)


def texts(store, chat):
    return [message.text for message in store.branch(chat)]


def test_a_new_version_is_a_branch_and_the_old_one_comes_back_whole(store):
    chat, first = store.add_turn(None, None, "Hi")
    store.save_reply(first, "one")
    store.add_turn(chat, first, "More")
    second = store.add_version(chat, first)
    store.save_reply(second, "two")
    assert texts(store, chat) == ["Hi", "two"]
    assert store.branch(chat)[1].versions == (first, second)
    store.show(chat, first)
    assert texts(store, chat) == ["Hi", "one", "More", ""]


def test_two_tabs_that_send_after_the_same_message_overwrite_nothing(store):
    chat, reply = store.add_turn(None, None, "Hi")
    store.add_turn(chat, reply, "from A")
    store.add_turn(chat, reply, "from B")
    store.show(chat, store.branch(chat)[2].versions[0])
    assert texts(store, chat)[2] == "from A"


def test_chats_are_listed_newest_first_and_deleted_whole(store, database):
    old, reply = store.add_turn(None, None, "  An old\nchat '; --")
    new, _ = store.add_turn(None, None, "New")
    store.add_turn(old, reply, "again")
    assert [chat.title for chat in store.summaries()] == ["An old chat '; --", "New"]
    with pytest.raises(NotFoundError):
        store.add_turn(new, reply, "a parent from another chat")
    store.delete(old)
    with database.transaction() as db:
        assert {row["chat"] for row in db.execute("SELECT chat FROM messages")} == {new}
