"""A shadow version is no traffic."""

import pandas as pd

from stories import DAY, HOUR, MONDAY, orders


def test_a_shadow_starts_and_ends_without_an_alert_and_hides_no_fall(shop):
    live = orders(MONDAY, 24 * 11, 60).assign(version="v1")
    lost = live.timestamp.between(MONDAY + 7.5 * DAY, MONDAY + 7.75 * DAY) & (live.index % 3 > 0)
    live = live[~lost]
    shadow = live[live.timestamp.between(MONDAY + 4 * DAY, MONDAY + 9 * DAY)].assign(version="v2")
    shop.uploads_history(pd.concat([live, shadow]))

    [alert] = shop.alerts()
    assert (alert.subject, alert.severity) == ("volume", "critical")
    assert abs(pd.Timestamp(alert.started_at, unit="us", tz="UTC") - (MONDAY + 7.5 * DAY)) <= 2 * HOUR
    assert sum(shop.series("volume").values()) == len(live) + len(shadow)
