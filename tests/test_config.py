from datetime import date, timedelta

import pytest

from driftline.config import ConfigError, load_config


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(tmp_path / "config.yaml")

    return load


def test_the_file_wins_over_the_api_and_both_over_the_top_level(load):
    config = load("timezone: Europe/Oslo\nmodels: {m: {window: 5m}}")
    settings = config.model("m", {"window": "1d", "owner": "risk"})
    assert (settings.window, settings.owner, settings.timezone) == (timedelta(minutes=5), "risk", "Europe/Oslo")


def test_words_that_yaml_would_retype_stay_as_written(load):
    config = load("holidays: NO\nmodels: {m: {positive_class: yes, class_map: {010: 1.0}, checks: {no_data: off}}}")
    settings = config.model("m")
    assert date(2025, 5, 17) in settings.calendar
    assert (settings.positive_class, settings.class_map) == ("yes", {"010": "1"})
    assert not settings.check("no_data").enabled


@pytest.mark.parametrize(
    ("code", "holidays", "working_days"),
    [
        ("GB", ["2025-04-21", "2025-08-25", "2025-12-25"], ["2025-01-02"]),
        ("ca", ["2025-05-19", "2025-10-13"], ["2025-06-24"]),
        ("CH", ["2025-04-18", "2025-04-21", "2025-06-09", "2025-12-26"], ["2025-09-11"]),
        ("DE-Augsburg", ["2025-08-08"], ["2025-10-31"]),
        ("de-AUGSBURG", ["2025-08-08"], []),
        ("[gb-scotland, 2025-06-03]", ["2025-01-02", "2025-06-03"], ["2025-04-21"]),
    ],
)
def test_a_country_has_the_holidays_that_many_of_its_subdivisions_keep(load, code, holidays, working_days):
    calendar = load(f"holidays: {code}").kpi("orders").calendar
    assert [day for day in holidays + working_days if date.fromisoformat(day) in calendar] == holidays


def test_a_variable_is_a_value_and_never_yaml(load, monkeypatch):
    monkeypatch.setenv("TOKEN", "a: [b")
    [token] = load("tokens: [{name: t, token: '${TOKEN}', role: read}]").tokens
    assert token.token.get_secret_value() == "a: [b"


def test_storage_urls_are_secrets(load):
    config = load('storage: {events: "clickhouse://…", state: "postgresql://u:hunter%402@a,b/d?sslmode=verify-full"}')
    assert config.secrets == {"clickhouse://…", "postgresql://u:hunter%402@a,b/d?sslmode=verify-full"}
    assert "hunter" not in repr(config)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models: {m: {windw: 1h}}", "models.m: unknown key 'windw'; did you mean 'window'?"),
        ("models: {m: {window: 60}}", "such as 30s"),
        ("models: {m: {checks: {drift: off}}}", "did you mean 'feature_drift'?"),
        ("models: {m: {limits: [{series: acuracy, min: 1}]}}", "did you mean 'accuracy'?"),
        ("models: {m: {limits: [{series: accuracy}]}}", "needs a min"),
        ("models: {m: {limits: [{series: accuracy, min: 80}]}}", "write 80% as 0.8"),
        ("kpis: {k: {window: 1h}}", "needs an aggregate"),
        ("timezone: Europe/Berln", "did you mean 'Europe/Berlin'?"),
        ("holidays: Atlantis", "use a code such as US"),
        ("holidays: GB-London", "GB has no subdivision 'London'; it has ENG, NIR, SCT, WLS"),
        ("holidays: 2025-13-01", "not a date such as"),
        (str({"models": {"m": {"slices": {f"s{n}": "a = 1" for n in range(21)}}}}), "can have at most 20 entries"),
        ("models: {m: {task: ranking}}", "models.m.task: must be 'binary', 'multiclass' or 'regression'"),
        ("models: [m]", "models: must be a set of keys and values"),
        ("timezone: UTC\ntimezone: UTC", "line 2: 'timezone' is given twice"),
        ("external_url: ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("notify: [{type: webhook, url: hunter2}]", "notify.0.url: must be an http"),
        ("notify: [{type: webhook, url: 'http://h/', secret: hunter2}]", "must be whsec_"),
        ("notify: [{type: slak, url: 'http://h/hunter2'}]", "did you mean 'slack'?"),
        ("notify: [hunter2]", "needs a type"),
        ("notify: [{type: pagerduty, routing_key: hunter2}]", "notify.0.routing_key: must be the 32 characters"),
        ("notify: [{type: apprise, url: 'nothing://hunter2'}]", "not a URL that Apprise knows"),
        ("notify: [{type: slack, url: 'http://h/hunter2', models: []}]", "needs 1 or more entries"),
        ("notify: [{type: alertmanager, url: ['http://hunter2', 'http://hunter2']}]", "same name or URL"),
        ("storage: {state: 'postgresql://u:hunter2@h/d'}", "give both `events` and `state`"),
        ("storage: {events: 'http://u:hunter2@h/d', state: 'postgres://h'}", "storage.events: must be a URL"),
        ("storage: {events: 'clickhouse://h', state: 'password=hunter2'}", "starts with postgresql://"),
        ("storage: {events: 'clickhouse://h', state: 'postgresql://u:a@hunter2@h/d'}", "as %40"),
        ("storage: {events: 'clickhouse://u:hunter2/x@h/d', state: 'postgresql://h'}", "as %40"),
        ("heartbeat: hunter2", "heartbeat: must be an http"),
        ("tokens: [{token: hunter2", "line 1"),
    ],
)
def test_a_mistake_is_named_without_quoting_secrets(load, text, message):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert message in str(caught.value)
    assert "hunter2" not in str(caught.value).replace(str(caught.value).split(": ")[0], "")
