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


def finished(page, count):
    """The last reply, once there are so many and none is being written."""
    expect(page.locator(".assistant[aria-busy=false]")).to_have_count(count)
    return reply(page)


def choose(within, opener, item):
    within.get_by_role("button", name=opener, exact=True).click()
    within.page.get_by_role("menuitem", name=item, exact=True).click()


def attach(chooser, name, data):
    chooser.set_input_files({"name": name, "mimeType": "", "buffer": data})


def downloaded(page, act):
    with page.expect_download() as download:
        act()
    return download.value.path().read_bytes()
