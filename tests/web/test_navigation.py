"""The API's page, and an address that leads nowhere, behind a proxy's prefix."""

import pytest
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def site(open_site):
    return open_site()


def test_the_api_page_lists_the_routes_and_can_try_one(site, page):
    page.goto(f"{site.base_url}docs")
    page.locator('[data-path="/v1/me"]').click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response(f"{site.base_url}v1/me") as answer:
        page.get_by_role("button", name="Execute").click()
    assert answer.value.json()["role"] == "admin"


@pytest.mark.parametrize("address", ["modles", "models/loans/featurs", "v1/modles"])
def test_a_mistyped_address_gives_a_browser_a_page_and_a_program_a_problem(site, page, address):
    assert page.goto(f"{site.base_url}{address}").status == 404
    expect(page.get_by_text("There is no such page")).to_be_visible()
    expect(page.get_by_role("link", name="Go to the overview")).to_be_visible()
    page.complaints[:] = [complaint for complaint in page.complaints if "404" not in complaint]
    assert site.get(address).json()["detail"] == "there is no such route; /docs lists them"
