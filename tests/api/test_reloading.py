import pytest

from driftline.api.reloader import Reloader

TOKENS = "tokens: [{name: me, token: my-token, role: admin}]\n"


@pytest.fixture(scope="module")
def api(open_api):
    api = open_api()
    api.headers["authorization"] = "Bearer my-token"
    return api


@pytest.fixture
def becomes(api, tmp_path):
    path = tmp_path / "config.yaml"
    reloader = Reloader(path, api.service, api.app.state.tokens, lambda _: None)

    def becomes(text: str | None, looks: int = 2) -> None:
        path.unlink() if text is None else path.write_text(text)
        for _ in range(looks):
            reloader.poll()

    becomes(TOKENS + "models: {loans: {owner: first}}")
    return becomes


def owner(api) -> str:
    return api.get("/v1/models/loans").json()["settings"]["owner"]


def test_a_change_applies_once_the_file_has_stopped_changing(api, becomes):
    becomes(TOKENS + "models:\n  loans:\n    owner: sec", looks=1)
    assert owner(api) == "first"
    becomes(TOKENS + "models:\n  loans:\n    owner: second")
    assert owner(api) == "second"


@pytest.mark.parametrize("text", [None, "", "models: {loans: {owner: second}}", TOKENS + "models: {loans: {owner: "])
def test_a_file_that_is_missing_broken_or_without_tokens_changes_nothing(api, becomes, text):
    becomes(text)
    assert (owner(api), api.service.config_ok) == ("first", False)
    assert api.get("/v1/me", headers={"authorization": ""}).status_code == 401
    becomes(TOKENS + "models: {loans: {owner: first}}")
    assert api.service.config_ok


def test_a_new_time_zone_applies_to_the_next_row(api, becomes):
    becomes(TOKENS + "timezone: Europe/Berlin")
    api.post("/v1/events", json={"text": "deploy", "timestamp": "2025-03-19 10:00:00"}).raise_for_status()
    assert api.get("/v1/events").json()["items"][0]["timestamp"] == "2025-03-19T09:00:00Z"
