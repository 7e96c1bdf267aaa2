"""The on-call services behind Apprise. Its HTTP library is replaced, so that nothing leaves the process."""

import io
import uuid

import pytest
import requests
from pydantic import ValidationError

from driftline.config import Config
from driftline.domain.sources import Source

TOKEN = "a" * 32
# For each URL, the word by which its service is told to close an alert.
CLOSING = {
    f"pagerduty://{TOKEN}@{TOKEN}": "resolve",
    f"pagerduty://{TOKEN}@{TOKEN}?dedup=fixed&action=trigger": "resolve",
    f"splunk://route@{TOKEN}": "recovery",
    f"victorops://route@{TOKEN}/fixed": "recovery",
    f"goalerts://goalert.invalid/{uuid.UUID(TOKEN)}": "close",
    f"ilert://{TOKEN}": "resolve",
    f"incidentio://source/{TOKEN}": "resolved",
    f"firehydrant://{TOKEN}": "closed",
    f"signl4://{TOKEN}": "resolved",
    f"squadcast://{TOKEN}": "resolve",
    f"pagertree://int_{TOKEN[:10]}": "resolve",
    f"opsimates://{TOKEN}@opsimate.invalid": "resolved",
}


@pytest.fixture
def sent(monkeypatch):
    bodies = []

    def answer(_, request, **__):
        bodies.append(request.body.decode() if isinstance(request.body, bytes) else request.body)
        response = requests.Response()
        response.status_code, response.raw, response.request = 200, io.BytesIO(b"{}"), request
        return response

    monkeypatch.setattr(requests.Session, "send", answer)
    return bodies


@pytest.mark.parametrize(("url", "closing"), CLOSING.items(), ids=[url.partition(":")[0] for url in CLOSING])
def test_each_incident_is_opened_and_closed_under_its_own_key(night, sent, url, closing):
    night.configure(pagerduty=None, slack=None, webhook=None, more=[{"type": "apprise", "url": url}])
    night.fires("performance", "accuracy")
    night.fires("performance", "accuracy", Source("model", "churn"))
    churn, loans = night.core.incidents()
    night.recovers("performance", "accuracy")
    night.passes(1)

    def is_keyed(body: str, incident) -> bool:
        """The link holds the incident's id too, after a slash."""
        return f'"{incident.id}"' in body or f"={incident.id}" in body

    assert [(is_keyed(body, loans), is_keyed(body, churn)) for body in sent] == [
        (True, False),
        (False, True),
        (True, False),
    ]
    assert [f'"{closing}"' in body.lower() or f"={closing}" in body for body in sent] == [False, False, True]


@pytest.mark.parametrize(
    ("url", "instead"),
    [
        (f"opsgenie://{TOKEN}", "type: opsgenie"),
        (f"jira://{TOKEN}", "type: opsgenie"),
        (f"json://chat.invalid, opsgenie://{TOKEN}", "type: opsgenie"),
        (f"spike://{TOKEN}", "Alertmanager"),
        (f"betterstack://{TOKEN}?from=me@example.com", "Alertmanager"),
    ],
)
def test_a_service_whose_alert_could_not_be_closed_is_refused_with_the_reason(url, instead):
    with pytest.raises(ValidationError, match=f"cannot close the alert.*{instead}") as refusal:
        Config.model_validate({"notify": [{"type": "apprise", "url": url}]})
    assert TOKEN not in str(refusal.value)
