"""An incident, as the API gives it, in a few lines for a terminal."""

import textwrap
from datetime import datetime
from typing import Any


def incident_text(incident: dict[str, Any]) -> str:
    alerts = {alert["id"]: alert for alert in incident["alerts"]}
    lines = [
        f"  Incident {incident['id']} ({incident['severity']}): {', '.join(incident['models'] + incident['kpis'])}"
    ]
    for entry in incident["timeline"]:
        alert = alerts.get(entry["alert"])
        what = f"{alert['model'] or alert['subject']} {alert['check']}" if alert else "event"
        ended = " resolved" if entry["kind"] == "resolved" else ""
        lines.append(
            _wrapped(f"{datetime.fromisoformat(entry['time']):%d %b %H:%M}", f"{what}{ended}: {entry['text']}")
        )
    lines += [_wrapped(f"Why: {cause['kind']}", f"{cause['name']}: {cause['detail']}") for cause in incident["causes"]]
    return "\n".join(lines)


def _wrapped(margin: str, text: str) -> str:
    return textwrap.fill(text, 118, initial_indent=f"    {margin:14}", subsequent_indent=" " * 18)
