"""Labelling and comparing versions in a real browser."""

from datetime import timedelta

import numpy as np
import pytest
from playwright.sync_api import expect

from serving import eventually

INTENTS = [
    f"{thing}_{trouble}"
    for thing in ("card", "loan", "refund", "transfer")
    for trouble in ("declined", "fee", "limit", "missing", "pending")
]


@pytest.fixture(scope="module")
def site(open_site):
    return open_site()


@pytest.fixture
def desk(site, page, now, request):
    """Sends 50 rows of a kind of model that has not been evaluated yet, and opens its queue."""
    model, random = request.node.originalname[-60:], np.random.default_rng(0)

    def outputs(kind):
        if kind == "intents":
            proba = dict(zip(INTENTS, random.dirichlet([0.2] * 20).tolist(), strict=True))
            return {"prediction": max(proba, key=proba.get), "proba": proba}
        return {"prediction": 0, "score": random.random() / 2} if kind == "binary" else {"prediction": random.random()}

    def opened(kind):
        rows = [
            {"id": f"p-{n}", "timestamp": str(now - timedelta(minutes=n)), "amount": 1234567.891 + n} | outputs(kind)
            for n in range(50)
        ]
        site.post(f"/v1/models/{model}/predictions", json=rows).raise_for_status()
        page.goto(f"{site.base_url}models/{model}/review?strategy=random")
        return queued(page)

    def stored(count):
        def labels():
            items = site.get(f"/v1/models/{model}/review/labels").json()["items"]
            return {item["id"]: item["label"] for item in items if item["status"] == "stands"}

        expect(page.get_by_text(f"{count} of 20 labelled", exact=True)).to_be_visible()
        return labels()

    opened.stored = stored
    return opened


def queued(page):
    expect(page.locator(".queue .id")).to_have_count(20)
    return page.locator(".queue .id").all_text_contents()


def keys(page):
    options = page.locator(".option[data-key]").all()
    return {option.get_attribute("data-key"): option.locator("b").text_content() for option in options}


def test_a_new_binary_model_has_both_buttons_and_its_keys_outlast_another_class(desk, page):
    ids = desk("binary")
    assert keys(page) == {"0": "0", "1": "1"}
    page.keyboard.type("/unsure\n10")
    assert desk.stored(3) == {ids[0]: "unsure", ids[1]: "1", ids[2]: "0"}


def test_the_keys_of_twenty_classes_stay_from_row_to_row_and_after_a_reload(desk, page):
    desk("intents")
    before = keys(page)
    assert (len(before), page.locator(".option").count()) == (10, 20)
    page.keyboard.type("/abuse\n")
    desk.stored(1)
    assert keys(page) == before
    page.reload()
    expect(page.locator(".option b").first).to_have_text("abuse")
    assert keys(page) == before


def test_a_near_miss_of_a_known_class_asks_first(desk, page):
    ids = desk("intents")
    for typed in ("Card Fee", "refnud_missing", "transfer_pe"):
        page.keyboard.type(f"/{typed}\n")
        expect(page.get_by_role("dialog")).to_contain_text(f"no class “{typed}”")
        page.keyboard.press("Enter")
    page.keyboard.type("/card_fees\n")
    page.get_by_role("button", name="Save as a new class").click()
    assert desk.stored(4) == dict(
        zip(ids, ["card_fee", "refund_missing", "transfer_pending", "card_fees"], strict=False)
    )


def test_keys_work_after_a_strategy_is_chosen(desk, page):
    desk("binary")
    page.get_by_label("Strategy").focus()
    page.get_by_label("Strategy").select_option("margin")
    expect(page.locator(".why .tag")).to_have_text("Margin")
    ids = queued(page)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("1")
    assert desk.stored(1) == {ids[1]: "1"}


def test_a_double_click_labels_one_row(desk, page):
    ids = desk("binary")
    page.locator(".option").last.dblclick(delay=100)
    assert desk.stored(1) == {ids[0]: "1"}
    expect(page.locator(".queue [aria-current] .id")).to_have_text(ids[1])


def test_what_is_typed_during_a_slow_save_is_kept_whole(desk, page):
    ids, waiting = desk("regression"), []
    page.route("**/review?*", lambda route: waiting.append(route), times=1)
    page.keyboard.type("1\n23456789\n2345")
    expect(page.get_by_text("0 of 20 labelled, saving 2")).to_be_visible()
    eventually(lambda: page.evaluate("1") and waiting)
    waiting[0].continue_()
    desk.stored(2)
    page.keyboard.type("6789\n")
    assert desk.stored(3) == {ids[0]: "1", ids[1]: "23456789", ids[2]: "23456789"}


def test_a_label_that_was_not_saved_says_so_and_can_be_sent_again(desk, page):
    ids = desk("binary")
    page.route("**/review?*", lambda route: route.fulfill(status=503, json={"detail": "the store is down"}), times=1)
    page.keyboard.type("10")
    assert desk.stored(1) == {ids[1]: "0"}
    expect(page.get_by_text("1 label not saved. The store is down")).to_be_visible()
    page.get_by_role("button", name="Try again").click()
    assert desk.stored(2) == {ids[0]: "1", ids[1]: "0"}
    assert "503" in page.complaints.pop()


def test_numbers_are_saved_and_shown_as_they_were_typed(desk, page):
    ids = desk("regression")
    page.keyboard.type("12,5\n1234567.891\n1,234\n")
    expect(page.get_by_text("no thousands separator")).to_be_visible()
    assert desk.stored(2) == {ids[0]: "12.5", ids[1]: "1234567.891"}
    expect(page.locator(".queue .done")).to_have_text(["12.5", "1234567.891"])


def test_a_label_is_corrected_after_a_reload(desk, page):
    ids = desk("binary")
    page.keyboard.press("1")
    desk.stored(1)
    page.reload()
    page.get_by_label(f"Label {ids[0]} again").click()
    expect(page.locator(".queue [aria-current] .id")).to_have_text(ids[0])
    page.keyboard.press("0")
    expect(page.locator(".given tbody td:nth-child(3)")).to_have_text(["In use", "Corrected later"])
    expect(page.locator(".given tbody b")).to_have_text("0")


def test_two_people_get_different_rows_and_see_where_they_disagree(desk, page, browser):
    ids = desk("binary")
    page.keyboard.type("11")
    desk.stored(2)
    with browser.new_context() as context:
        other = context.new_page()
        other.clock.install(time=page.evaluate("Date.now()") / 1000)
        other.goto(page.url)
        assert not set(queued(other)) & set(ids)
        other.get_by_label(f"Label {ids[0]} again").click()
        expect(other.locator(".queue [aria-current] .id")).to_have_text(ids[0])
        other.keyboard.press("0")
        expect(other.get_by_text("1 of 21 labelled", exact=True)).to_be_visible()
    page.get_by_label("Labels shown").select_option("disputed")
    expect(page.locator(".given tbody tr")).to_contain_text(["0In useDisagreementReviewer", "1Not usedDisagreementYou"])


def test_the_roles_of_two_versions_can_be_chosen_and_a_lost_class_comes_first(site, page, now):
    rows = [
        {"id": n, "timestamp": str(now - timedelta(seconds=n + early)), "version": version, "label": INTENTS[n % 20]}
        | {"prediction": INTENTS[0 if (version, n % 20) == ("v2", 19) else n % 20]}
        for version, early in (("v1", 1), ("v2", 0))
        for n in range(2000)
    ]
    site.post("/v1/models/rollout/predictions", json=rows).raise_for_status()
    page.goto(f"{site.base_url}models/rollout?tab=versions")
    expect(page.locator(".verdict")).to_contain_text("WorseIt has lost class transfer_pending")
    expect(page.get_by_role("row", name="Recall: class transfer_pending")).to_be_visible()
    page.get_by_label("Candidate", exact=True).select_option("v1")
    expect(page.get_by_role("heading", name="v1 against v2")).to_be_visible()
    expect(page.locator(".verdict")).to_contain_text("Better")
