from playwright.sync_api import expect

from tests.web.steps import press


def sheet(page):
    return page.get_by_label("Notebook text")


def test_it_continues_in_place_undoes_and_survives_a_reload(visit, scripted_url, load_scripted):
    load_scripted(" warm 😀")
    page = visit(scripted_url, "Notebook")
    sheet(page).fill("The fire:")
    press(page, "Generate")
    expect(sheet(page)).to_have_value("The fire: warm 😀")
    press(page, "Undo")
    expect(sheet(page)).to_have_value("The fire:")
    sheet(page).fill("Typed just before the reload")
    page.reload()
    page.get_by_role("tab", name="Notebook").click()
    expect(sheet(page)).to_have_value("Typed just before the reload")


def test_a_second_tab_cannot_silently_undo_the_first(visit, scripted_url, services):
    first, second = visit(scripted_url, "Notebook"), visit(scripted_url, "Notebook")
    expect(sheet(second)).to_be_editable()
    sheet(first).fill("First")
    expect(first.get_by_text("Saved", exact=True)).to_be_visible()
    sheet(second).fill("Second")
    expect(second.get_by_role("alert")).to_contain_text("another tab")
    assert services.notebook.read()[0].text == "First"
    sheet(first).fill("First, again")
    expect(first.get_by_text("Saved", exact=True)).to_be_visible()
    second.reload()
    second.get_by_role("tab", name="Notebook").click()
    expect(sheet(second)).to_have_value("Second")
    press(second, "Keep this text")
    expect(second.get_by_text("Saved", exact=True)).to_be_visible()
    assert services.notebook.read()[0].text == "Second"


def test_with_no_shifting_a_long_text_is_kept_and_explained(
    visit, scripted_url, load_scripted, services
):
    services.choices.change({"context_shift": False})
    load_scripted(window=16)
    page = visit(scripted_url, "Notebook")
    sheet(page).fill("x" * 20)
    press(page, "Generate")
    expect(page.get_by_role("alert")).to_contain_text("Shorten it")
    expect(sheet(page)).to_have_value("x" * 20)
