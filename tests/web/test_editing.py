"""Typed work survives a reload, a second tab, a double click and a refusal."""

import json

import pytest
from playwright.sync_api import expect

from modules.core.generation.messages import Role
from modules.store.chats.records import StoredMessage
from tests.chats import finished, last, stored
from tests.images import plain
from tests.running import wait_until
from tests.web.axe import serious_violations
from tests.web.steps import (
    attach,
    choose_from_menu,
    downloaded,
    finished_reply,
    last_reply,
    message_input,
    open_tab,
    press,
    send,
)


def reload(page, tab):
    page.reload()
    open_tab(page, tab)


def test_a_memory_stays_with_its_notebook_and_survives_a_reload(visit, scripted_url, services):
    notebooks = services.notebooks
    first, second = (notebooks.new(name, {"memory": f"{name}'s"}) for name in "AB")
    page = visit(scripted_url, "Notebook")
    press(page, "Notebook settings")
    memory = page.get_by_label("Memory")
    expect(memory).to_have_value("B's")
    memory.press_sequentially("x")
    memory.press("Backspace")
    press(page, "A")
    expect(memory).to_have_value("A's")

    page.route("**/ui/notebooks/*", lambda route: route.abort(), times=1)
    memory.fill("A's own")
    reload(page, "Notebook")
    expect(page.get_by_label("Notebook text")).to_be_editable()
    wait_until(lambda: notebooks.stored(first).setup.memory == "A's own")
    assert notebooks.stored(second).setup.memory == "B's"


def test_the_card_editor_and_the_persona_lose_nothing(visit, scripted_url, services):
    characters = services.characters
    page = visit(scripted_url, "Characters")
    name, dialog = page.get_by_label("Name", exact=True), page.locator("dialog")
    press(page, "New character")
    name.fill("Ann")
    press(page, "Close")
    press(page, "Keep editing")
    attach(page.get_by_label("Image"), "face.png", b"Not an image")
    press(page, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("face.png is not an image")
    assert characters.summaries() == []

    attach(page.get_by_label("Image"), "red.png", plain("red"))
    page.wait_for_function("JSON.stringify(localStorage).includes('red.png')")
    reload(page, "Characters")
    press(page, "Continue editing")
    expect(name).to_have_value("Ann")
    assert serious_violations(page) == []
    page.get_by_role("button", name="Save").dblclick()
    press(page, "Edit Ann")
    name.fill("Bo")
    card = json.loads(downloaded(page, lambda: choose_from_menu(dialog, "Export", "JSON")))
    page.keyboard.press("Escape")
    press(page, "Discard")
    expect(dialog).to_have_count(0)
    assert "red.png" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    assert card["data"]["name"] == "Bo"
    assert [(each.name, each.has_image) for each in characters.summaries()] == [("Ann", True)]

    page.get_by_label("About you").fill("A sailor")
    reload(page, "Characters")
    expect(page.get_by_role("button", name="Edit Ann")).to_be_visible()
    wait_until(lambda: characters.persona.description == "A sailor")


def test_a_half_edited_message_and_a_system_prompt_are_kept(visit, scripted_url, services):
    chat = services.chats.new()
    services.chat_storage.saved.messages.append(chat, None, [StoredMessage.of(Role.USER, "Hi")])
    page = visit(f"{scripted_url}/?chat={chat}")
    edited = page.get_by_label("Edited message")
    press(page, "Edit")
    edited.fill("Hi there")
    edited.press("Escape")
    press(page, "Keep editing")

    page.locator("[data-act=new-chat]").first.click()
    expect(edited).to_have_count(0)
    press(page, "Chat settings")
    page.get_by_label("System prompt").press_sequentially("Be")
    page.wait_for_url("**/?chat=*")
    page.keyboard.type(" brief.")
    other = page.url.partition("=")[2]
    press(page, "Hi")
    expect(edited).to_have_value("Hi there")
    wait_until(lambda: services.chats.get(other).setup.system == "Be brief.")
    expect(page.get_by_label("System prompt")).to_have_value("")

    page.reload()
    expect(edited).to_have_value("Hi there")
    page.get_by_role("button", name="Save", exact=True).dblclick()
    expect(page.locator(".version-count")).to_have_text("2/2")
    expect(edited).to_have_count(0)
    assert [message.text for message in stored(services, chat)] == ["Hi there"]


@pytest.mark.thorough
def test_a_stale_tab_is_shown_the_change_and_keeps_its_words(
    visit, scripted_url, services, load_scripted
):
    load_scripted("Fine.")
    page = visit(scripted_url)
    send(page, "Hi")
    finished_reply(page, 1)
    choose_from_menu(page.locator(".composer"), "Message options", "Start the reply with…")
    page.get_by_label("Start the reply with").fill("Well")
    page.reload()
    expect(page.get_by_label("Start the reply with")).to_have_value("Well")
    finished_reply(page, 1)

    chat = page.url.partition("=")[2]
    first = last(services, chat).id
    services.conversations.regenerate(chat, first, "Second: ")
    finished(services, chat)
    services.conversations.delete(chat, first)
    send(page, "And then?")
    expect(page.get_by_role("alert")).to_contain_text("changed in another tab")
    expect(last_reply(page)).to_contain_text("Second:")
    message_input(page).press("Enter")
    finished_reply(page, 2)
    assert stored(services, chat)[2].text == "And then?"

    message_input(page).fill("Never sent")
    choose_from_menu(page.locator(".sidebar .row").first, "Chat options", "Move to trash")
    press(page, "Trash")
    page.locator("[data-act=empty-trash]").click()
    press(page, "Delete permanently")
    page.wait_for_function("!JSON.stringify([localStorage, sessionStorage]).includes('Never')")
