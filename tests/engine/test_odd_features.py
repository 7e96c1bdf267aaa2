"""Ids, text, codes, lists and objects are watched, and rounding errors are not.

Many features share each story, because a story costs far more than a feature.
"""

import json

import numpy as np
import pandas as pd
import pytest

from driftline.analysis.query import ModelQuery
from driftline.domain.times import FOREVER
from driftline.engine import packing
from driftline.engine.model.summaries import Summary
from driftline.web.distributions import distributions
from stories import DAY, HOUR, MODEL, MONDAY, when

ONSET = MONDAY + 6 * HOUR


class Traffic:
    """So many days of reference, and then so many hours of live rows."""

    def __init__(self, hours=24, per_hour=40, days=7):
        self.random, self.size = np.random.default_rng(1), (24 * days + hours) * per_hour
        self.times = pd.Series(MONDAY - days * DAY + np.arange(self.size) * (HOUR / per_hour))
        self.late, self.days = (self.times >= ONSET).to_numpy(), ((self.times - MONDAY) / DAY + days).to_numpy()

    def codes(self, count):
        return self.random.integers(0, count, self.size)

    def names(self, codes):
        return pd.Series(codes).map("m{:05d}".format)

    def normal(self, mean=0, spread=1):
        return self.random.normal(mean, spread, self.size)

    def some(self, share):
        return self.late & (self.random.random(self.size) < share)

    def tags(self, most=5):
        return [[f"t{tag}" for tag in self.random.integers(0, 30, size + 1)] for size in self.codes(most)]

    def changed(self, values, change):
        return [change(value) if late else value for value, late in zip(values, self.late, strict=True)]

    def told_to(self, shop, **features):
        """Gives each subject's summary."""
        rows = pd.DataFrame({"id": np.arange(self.size), "timestamp": self.times, "prediction": 0} | features)
        shop.send("reference", rows[self.times < MONDAY])
        shop.uploads_history(rows[self.times >= MONDAY])
        assert all(when(alert.fired_at) > ONSET for alert in shop.alerts())
        return {alert.subject: alert.summary for alert in shop.alerts()}


def test_a_value_that_takes_over_is_seen_and_named_if_enough_rows_share_it(shop):
    t = Traffic()
    said = t.told_to(
        shop,
        merchant=t.names(t.codes(3000)).mask(t.some(0.7), "m00777"),
        city=t.names(t.codes(3000)).mask(t.some(0.2), "unknown"),
        postcode=pd.Series(10_000 + 17 * t.codes(3000) ** 2 % 89_000).mask(t.some(0.3), 10_017),
        income=pd.Series(t.normal(50, 10).round(2)).mask(t.some(0.2), 50),
        born=t.times.dt.strftime("%Y-%m-%dT%H:%M:%S").mask(t.some(0.4), "1970-01-01T00:00:00"),
    )
    assert set(said) == {"merchant", "city", "postcode", "income", "born"}
    assert said["merchant"].startswith("merchant = m00777 has taken over about")
    assert said["postcode"].startswith("one value of postcode has taken over")
    assert said["city"].startswith("city has one and the same value in")
    [city] = [alert for alert in shop.alerts() if alert.subject == "city"]
    assert "the commonest is now unknown" in city.causes[0]["detail"]


def test_a_value_that_takes_over_is_seen_at_three_rows_a_window(shop):
    t = Traffic(hours=54, per_hour=3, days=28)
    merchant, age = t.names(t.codes(3000)), pd.Series(t.normal(40, 10).round(2))
    said = t.told_to(shop, merchant=merchant.mask(t.some(0.6), "m00777"), age=age.mask(t.some(0.5), 40))
    assert said["age"].startswith("age between")
    assert said["merchant"].startswith("one value of merchant has taken over")


def test_values_that_vanish_or_are_all_new_are_seen(shop):
    t = Traffic(hours=30)
    large = (t.random.random(t.size) < 0.15) & ~t.late
    said = t.told_to(
        shop,
        large=t.names(np.where(large, 99_999, t.codes(30_000))),
        most=t.names(np.where(t.late, 20 * t.codes(150), t.codes(3000))),
        hashed=t.names(t.codes(2000) + 5000 * t.late),
        upper=t.changed(t.names(t.codes(3000)), str.upper),
        unix=t.times.map(pd.Timestamp.timestamp) * np.where(t.late, 1000, 1),
        note=t.changed([f"customer wrote {n}" for n in range(t.size)], lambda _: ""),
    )
    assert said["large"].startswith("large = m99999 fell from 15% to")
    assert said["most"].startswith("most has far fewer different values")
    assert said["hashed"].startswith("the values of hashed are suddenly new")
    assert ["unusual format" in said[name] for name in ("upper", "unix")] == [True, True]
    assert said["note"].startswith("note is missing")
    assert shop.series("missing_share", "note")[ONSET] == 1
    assert shop.series("drift", "large")[ONSET] > 0


def test_lists_are_watched_by_their_length_and_their_elements(shop):
    t = Traffic()
    said = t.told_to(
        shop,
        emptied=t.changed(t.tags(), lambda _: []),
        cut=t.changed(map(json.dumps, t.tags()), lambda text: json.dumps(json.loads(text)[:2])),
        renamed=t.changed(map(str, t.tags()), str.upper),
        prices=t.changed([t.random.normal(20, 4, n + 1) for n in t.codes(4)], lambda own: own + 6),
        place=t.changed(np.c_[t.normal(48), t.normal(47)], lambda own: own[::-1]),
        cart=t.changed([[{"pieces": n}] for n in t.codes(3)], lambda own: [{"pieces": own[0]["pieces"] + 3}]),
        healthy=t.tags(),
    )
    assert {name: text.split(" in ")[0][:20] for name, text in said.items() if name != "place"} == {
        "emptied": "emptied is an empty ",
        "cut": "the length of cut = ",
        "renamed": "an element of rename",
        "prices": "an element of prices",
        "cart": "cart[].pieces has va",
    }
    assert said["place"].startswith("place[")
    assert all(alert.causes[0]["name"] == alert.subject and alert.examples for alert in shop.alerts())
    figures = shop.summary()["features"]
    assert (figures["emptied"]["kind"], figures["emptied"]["empty"]) == ("list", t.late.sum())
    assert (figures["healthy"]["mean_length"], len(figures["healthy"]["top"])) == (pytest.approx(3, abs=0.2), 20)
    assert shop.series("drift", "cut")[ONSET] > 0.5 > shop.series("drift", "healthy")[ONSET]


def test_an_object_is_the_same_features_whether_or_not_it_came_as_text(shop):
    t = Traffic(hours=10)
    objects = [{"floor": int(n), "town": {"name": f"town-{m}"}} for n, m in zip(t.codes(9), t.codes(5), strict=True)]
    rows = pd.DataFrame({"timestamp": t.times, "prediction": 0, "to": objects})
    shop.send("reference", rows[t.times < MONDAY].assign(to=rows.to.map(json.dumps)))
    shop.send("predictions", rows[(t.times >= MONDAY) & ~t.late][::2])
    rows["to"] = t.changed(rows.to, lambda own: own | {"floor": None})
    shop.uploads_history(rows.assign(to=rows.to.map(json.dumps))[(t.times >= MONDAY) & (t.late | (rows.index % 2 > 0))])
    assert shop.story() == [("data_quality", "to.floor", "firing")]
    figures = shop.summary()["features"]
    assert {name: own["missing"] for name, own in figures.items()} == {"to.floor": t.late.sum(), "to.town.name": 0}
    assert figures["to.town.name"]["drift"]["jensen_shannon"] < 0.1


def test_ids_turnover_and_returning_customers_are_healthy(shop):
    t = Traffic(hours=24 * 14, per_hour=20)
    sessions = (np.arange(t.size) + t.codes(30)) // 8
    said = t.told_to(
        shop,
        serial=np.arange(t.size),
        token=[f"{n:x}" for n in t.codes(2**60)],
        session=t.names(sessions),
        returning=t.names(t.codes(3000)).mask(t.random.random(t.size) < 0.3).bfill(),
        catalogue=t.names(t.codes(600) + (40 * t.days).astype(int)),
        customer=t.codes(3000) + (100 * t.days).astype(int),
        day=t.times.dt.strftime("%Y-%m-%d"),
        never=None,
        keyed=[json.dumps({f"sku-{n}": 1}) for n in t.codes(5000)],
    )
    assert said == {}


def test_rounding_errors_raise_nothing(shop):
    t = Traffic(per_hour=200)
    said = t.told_to(
        shop,
        narrow=t.changed(t.normal(1, 0.3).round(1), lambda value: float(np.float32(value))),
        levels=t.changed(t.random.choice([0.1, 0.3, 0.7], t.size), lambda value: float(np.float32(value))),
        summed=np.where(t.late, 0.1 + 0.2, 0.3),
        zero=-1e-9 * t.late,
        code=t.random.choice([10, 20, 35], t.size) + 1e-7 * t.late,
        count=t.codes(60) + t.late * t.normal(0, 1e-9),
        amount=t.normal(0, 9).clip(0).round(2) - 1e-12 * t.late,
        rate=t.changed(t.normal(0.5, 0.2).round(2), lambda value: round(value, 1)),
        knots=t.changed((t.codes(12) * 1.15078).round(2), lambda value: round(value, 1)),
        really=np.where(t.late, 5.5, 5.0),
    )
    assert list(said) == ["really"]


def test_no_rare_text_is_kept_or_shown_and_what_is_ignored_stays_so(shop):
    t = Traffic(hours=10)
    shop.configure(features={"ignored": "ignore"})
    secrets = pd.Series([f"secret {n}" for n in range(t.size)])
    said = t.told_to(
        shop,
        note=secrets.mask(t.some(0.8), "no comment"),
        words=[[secret] for secret in secrets],
        ignored=secrets.mask(t.late),
    )
    assert list(said) == ["note"]
    core = shop.core
    query = ModelQuery.at(core.events, MODEL.name, core.settings(MODEL.name), core.choice(MODEL), core.status(MODEL))
    pages = distributions(query, (-FOREVER, FOREVER), fewest=20)["features"]
    assert (pages["note"]["bins"], list(pages)) == (["no comment", None], ["note", "words"])
    assert list(shop.summary()["features"]["note"]["top"]) == ["no comment"]
    with core.state.read() as state:
        stored = [data for _, data in state.summaries.between(MODEL, (-FOREVER, FOREVER)) if data]
    summaries = [packing.unpack(data[9:], list[Summary]) for data in stored]
    assert "no comment" in str(summaries)
    assert "secret" not in str([summaries, pages, shop.summary(), shop.alerts()])


def related(t, correlation=0.9):
    one = t.normal()
    return one.round(3), (correlation * one + t.normal(0, (1 - correlation**2) ** 0.5)).round(3)


def test_a_table_that_is_joined_to_the_wrong_rows_is_one_alert_that_ends_with_it(shop):
    t = Traffic()
    rows = np.where(t.late & (t.times < ONSET + 6 * HOUR), t.random.permutation(t.size), np.arange(t.size))
    pairs = [related(t) for _ in range(10)]
    own = {f"order{n}": pair[0] for n, pair in enumerate(pairs)}
    said = t.told_to(shop, **own, **{f"joined{n}": pair[1][rows] for n, pair in enumerate(pairs)})
    [alert] = shop.alerts()
    assert (alert.check, alert.state, alert.headline) == (
        "feature_drift",
        "resolved",
        "Features stopped going together",
    )
    assert when(alert.fired_at) <= ONSET + 2 * HOUR
    assert ("no longer go together" in said[alert.subject], "5 more pairs" in said[alert.subject]) == (True, True)


def test_a_bad_join_in_one_shop_is_traced_to_it(shop):
    t = Traffic()
    city, store = t.codes(500), t.codes(5)
    country = t.names(np.where(t.late & (store == 1), t.codes(8), city % 8))
    t.told_to(shop, store=t.names(store), city=t.names(city), country=country)
    [alert] = shop.alerts()
    assert alert.summary.startswith("city and country no longer go together")
    assert [cause["name"] for cause in alert.causes] == ["store=m00001", "city", "country"]


def test_a_category_and_a_number_can_stop_going_together(shop):
    t = Traffic(hours=10)
    plan = t.codes(4)
    price = np.array([30, 5, 90, 12])[np.where(t.late, t.codes(4), plan)] * np.exp(t.normal(0, 0.2))
    [summary] = t.told_to(shop, plan=t.names(plan), price=price).values()
    assert summary.startswith("plan and price no longer go together")


def test_a_fault_in_one_feature_is_not_also_a_bad_join(shop):
    t = Traffic(hours=36)
    faults = {
        "shifted": lambda a, b: (a + 0.7 * t.late, b),
        "both": lambda a, b: (a + t.late, b + t.late),
        "cents": lambda a, b: (np.exp(a) * np.where(t.some(0.2), 100, 1), b),
        "gaps": lambda a, b: (np.where(t.some(0.5), np.nan, a), b),
        "default": lambda a, b: (np.where(t.some(0.3), 0, a), b),
        "stuck": lambda a, b: (np.where(t.late & (t.times < ONSET + 3 * HOUR), 0, a), b),
    }
    features = {}
    for name, fault in faults.items():
        features[name], features[f"{name}_partner"] = fault(*related(t, 0.98))
    said = t.told_to(shop, **features)
    assert {"cents", "gaps", "default", "stuck"} <= set(said) <= set(features)


def test_features_that_only_share_the_moment_are_no_pair(shop):
    """The temperature and the humidity go together in one season, and not in the next."""
    t = Traffic(hours=72)
    hour = np.arange(t.size) // 40
    temperature, other = t.normal()[hour], t.normal()[hour]
    assert t.told_to(shop, temperature=temperature, humidity=np.where(t.late, other, temperature)) == {}
