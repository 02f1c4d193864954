from playwright.sync_api import expect

from tests.running import wait_until


def test_edits_and_presets_reach_the_sampler_and_come_back(visit, scripted_url, services):
    page = visit(scripted_url, "Parameters")
    temperature = page.get_by_label("number input for Temperature")
    expect(page.get_by_label("Balanced")).to_be_checked()
    page.get_by_label("Precise").check()
    expect(temperature).to_have_value("0.2")
    temperature.fill("1.25")
    expect(page.get_by_label("Precise")).not_to_be_checked()
    page.get_by_label("Stop strings").fill("END\n\\nUser:")
    wait_until(lambda: services.choices.current.stop == ("END", "\nUser:"))
    assert (services.choices.current.temperature, services.choices.current.top_k) == (1.25, 20)
    temperature.fill("3")
    temperature.blur()
    expect(temperature).to_have_value("2")
    wait_until(lambda: services.choices.current.temperature == 2)
    page = visit(scripted_url, "Parameters")
    expect(page.get_by_label("Stop strings")).to_have_value("END\n\\nUser:")


def test_a_value_out_of_range_is_named_and_not_used(visit, scripted_url, services):
    page = visit(scripted_url, "Parameters")
    expect(page.get_by_label("Balanced")).to_be_checked()
    page.get_by_label("Longest reply").fill("-5")
    expect(page.get_by_text("should be greater than or equal to 0")).to_be_visible()
    assert services.choices.current.max_new_tokens == 0
