"""What a person does on the page."""

from playwright.sync_api import expect


def box(page):
    return page.get_by_label("Message", exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def send(page, text):
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    box(page).fill(text)
    box(page).press("Enter")


def reply(page):
    return page.locator(".message.assistant").last
