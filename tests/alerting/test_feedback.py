import numpy as np
import pandas as pd
import pytest

from driftline.domain.alerts import Action
from stories import DAY


@pytest.mark.parametrize(("marked", "alerted"), [(False, [88, 86, 10]), (True, [88, 10])])
def test_a_mark_spares_the_next_slight_dip_but_not_an_outage(shop, marked, alerted):
    random = np.random.default_rng(0)

    def a_week(dip_to: float | None = None) -> None:
        times = pd.date_range(shop.now, periods=7 * 24, freq="h")
        values = random.normal(100, 2, len(times))
        values[-24] = values[-24] if dip_to is None else dip_to
        shop.now += 7 * DAY
        shop.send("kpis", pd.DataFrame({"name": "orders", "timestamp": times, "value": values}))
        shop.evaluate()

    for dip_to in (None, None, None, 88):
        a_week(dip_to)
    [alert] = shop.alerts()
    if marked:
        shop.core.mark(alert, Action("expected", 0))
    a_week(86)
    a_week(10)
    assert [alert.observed for alert in shop.alerts()] == alerted
