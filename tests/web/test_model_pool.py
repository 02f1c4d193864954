"""Several models at once, and tool calls in the transcript."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from modules.core.paths import Paths
from modules.services.app import Services
from tests.flags import flags_with
from tests.gated_tool import CALL, GatedTool
from tests.running import serving, wait_until
from tests.web.axe import serious_violations
from tests.web.steps import finished_reply, last_reply, press, send


@pytest.fixture
def services(library):
    library.add("one", letters=1)
    library.add("two", letters=2)
    with library.services() as services:
        services.switcher.load("one.gguf").result()
        yield services


def picker(page):
    return page.get_by_label("Model", exact=True)


def expect_growth(page):
    body = last_reply(page).locator(".body")
    expect(body).to_contain_text(re.compile("[ab]{20}"))
    length = len(body.inner_text())
    wait_until(lambda: len(body.inner_text()) > length)
    expect(last_reply(page)).to_have_attribute("aria-busy", "true")


def test_two_chats_on_two_models_stream_at_once(visit, scripted_url):
    first = visit(scripted_url)
    send(first, "To the first")
    expect_growth(first)

    second = visit(scripted_url)
    picker(second).select_option("two.gguf")
    press(second, "Keep both loaded")
    send(second, "To the second")
    for page in (second, first, second):
        expect_growth(page)
    expect(last_reply(second).locator(".body")).to_contain_text("b")
    expect(last_reply(first).locator(".body")).not_to_contain_text("b")

    for page, name in ((first, "one.gguf"), (second, "two.gguf")):
        press(page, "Stop")
        expect(finished_reply(page, 1).locator(".model-name")).to_have_text(name)
        page.reload()
        expect(picker(page)).to_have_value(name)
    press(second, "To the first")
    expect(picker(second)).to_have_value("one.gguf")

    second.get_by_role("tab", name="Models").click()
    cards = second.locator(".loaded-models .card")
    expect(cards).to_contain_text([re.compile(rf"{n}\.gguf.*\d MB RAM") for n in ("one", "two")])
    assert serious_violations(second) == []
    press(second, "Unload one.gguf")
    expect(cards).to_have_count(1)


def test_cancelling_a_switch_or_an_unload_leaves_the_reply_running(visit, scripted_url):
    page = visit(scripted_url)
    send(page, "Hi")
    expect_growth(page)
    picker(page).select_option("two.gguf")
    press(page, "Let it finish")
    expect(page.locator("#chat .setup")).to_contain_text("Waiting for one.gguf to finish")
    press(page, "Cancel")
    expect(picker(page)).to_have_value("one.gguf")

    page.get_by_role("tab", name="Models").click()
    press(page, "Unload one.gguf")
    expect(page.get_by_role("dialog")).to_contain_text("one.gguf is still generating a reply")
    press(page, "Cancel")
    page.get_by_role("tab", name="Chat").click()
    expect_growth(page)


@pytest.mark.thorough
def test_a_download_that_ends_in_mid_reply_asks_before_it_is_loaded(visit, scripted_url, services):
    page = visit(scripted_url)
    send(page, "Hi")
    expect_growth(page)
    services.switcher.choose_or_offer("two.gguf")
    page.reload()
    press(page, "Switch to it")
    expect_growth(page)
    press(page, "Stop it")
    expect(last_reply(page)).to_contain_text("Stopped.")
    expect(picker(page)).to_have_value("two.gguf")


def test_a_tool_call_shows_while_it_runs_and_its_result_stays_text(
    visit, scripted_url, services, library
):
    tool = GatedTool(services)
    services.switcher.load(library.add("caller", f"<think>Hm</think>Wait. {CALL}")).result()
    page = visit(scripted_url)
    send(page, "Go")
    call = last_reply(page).locator(".tool-call").first
    expect(call).to_contain_text("Calling look_up…")
    page.reload()
    expect(call).to_contain_text("Calling look_up…")
    expect(last_reply(page).locator(".reasoning")).to_have_count(1)
    tool.answer("<img src=x> **Sleet**")
    expect(finished_reply(page, 1).locator(".tool-call")).to_have_count(3)
    call.locator("summary").click()
    expect(call.locator("pre").last).to_have_text("<img src=x> **Sleet**")
    assert serious_violations(page) == []


@pytest.mark.thorough
def test_the_welcome_promises_no_privacy_with_a_remote_model_that_is_not_loaded(
    visit, scripted_url, tmp_path
):
    front = Services(Paths.locate(tmp_path / "front"), flags_with(remote=scripted_url))
    with closing(front), serving(front) as url:
        chat = front.chats.new()
        front.chat_storage.saved.chats.set_model(chat, "remote/one.gguf")
        page = visit(f"{url}/?chat={chat}")
        expect(page.locator(".chat .dtype")).to_have_text("Not loaded")
        expect(page.locator(".welcome")).to_contain_text("sent to the remote server")
