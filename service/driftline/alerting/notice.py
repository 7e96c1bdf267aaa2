"""Words an alert for a message."""

from datetime import tzinfo

from driftline.alerting.actions import incident_url
from driftline.channels.notice import Notice
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident
from driftline.domain.times import SECOND, rfc3339
from driftline_detectors.wording import counted, moment


def notice_of(
    key: str, alert: Alert, incident: Incident, owner: str | None, zone: tzinfo, base_url: str | None
) -> Notice:
    """`alert` is the reason why this destination is told. The cause may lie in another of the incident's alerts."""
    others = [other for other in incident.alerts if other.id != alert.id and other.state == "firing"]
    names = list(dict.fromkeys(other.source.name for other in others))
    where = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    return Notice(
        key,
        alert.id,
        alert.model,
        alert.kpi,
        alert.check,
        alert.subject,
        alert.severity,
        alert.summary,
        rfc3339(alert.fired_at),
        moment(alert.started_at / SECOND, zone),
        _cause(alert, incident.lead_for(alert)),
        f"{counted(len(others), 'alert')} of {where}" if others else None,
        owner,
        incident_url(base_url, incident.id),
        base_url and f"{base_url.rstrip('/')}/runbook#{alert.check}",
        alert.resolution,
        alert.resolution_summary,
        alert.labels,
    )


def _cause(alert: Alert, lead: Alert) -> str | None:
    if causes := alert.causes or lead.causes:
        return f"{causes[0]['kind']} {causes[0]['name']}: {causes[0]['detail']}"
    return lead.summary if lead.id != alert.id and lead.source == alert.source else None
