"""Accepting an incident takes in all of its change, and nothing else."""

import numpy as np
import pytest

from driftline.engine.acceptance import NothingToAccept
from stories import DAY, HOUR, MODEL, orders


def dearer(rows):
    return rows.assign(basket=rows.basket * 2)


def ageless(rows):
    return rows.assign(age=rows.age.mask(rows.index % 2 == 0, np.nan))


def both(rows):
    return ageless(dearer(rows))


def firing(shop):
    return sorted(alert.subject for alert in shop.alerts() if alert.state == "firing")


def incident_about(shop, subject):
    return shop.core.incident(next(alert.incident for alert in shop.alerts() if alert.subject == subject))


def goes_on(shop, days, change):
    shop.uploads_history(change(orders(shop.now, round(24 * days), 40)))


@pytest.fixture
def two_incidents(shop):
    shop.has_reference(per_hour=40)
    goes_on(shop, 2, dearer)
    goes_on(shop, 1, both)
    assert (firing(shop), len(shop.core.incidents())) == (["age", "basket"], 2)
    return shop


@pytest.mark.parametrize(("accepted", "other", "mended"), [("basket", "age", dearer), ("age", "basket", ageless)])
def test_the_other_incident_outlasts_the_new_normal_and_ends_when_mended(two_incidents, accepted, other, mended):
    shop = two_incidents
    shop.core.acceptances.accept_incident(incident_about(shop, accepted))
    assert firing(shop) == [other]
    goes_on(shop, 16, both)
    assert [reference.kind for reference in shop.core.status(MODEL).references] == ["learned"]
    assert (firing(shop), len(shop.alerts())) == ([other], 2)
    goes_on(shop, 2, mended)
    assert (firing(shop), len(shop.alerts())) == ([], 2)


def test_undoing_it_brings_the_alert_back_in_the_same_incident(two_incidents):
    shop, acceptances = two_incidents, two_incidents.core.acceptances
    acceptances.accept_incident(incident_about(shop, "basket"))
    acceptances.accept_incident(incident_about(shop, "age"))
    goes_on(shop, 1, both)
    acceptances.undo(incident_about(shop, "basket"), "ml-owner")
    assert firing(shop) == ["basket"]
    assert incident_about(shop, "basket").state == "firing"
    assert shop.messages("feature_drift") == ["firing", "resolved", "firing"]
    with pytest.raises(NothingToAccept, match="nothing to undo"):
        acceptances.undo(incident_about(shop, "basket"))


def test_symptoms_that_show_later_are_part_of_it_but_a_new_fault_is_not(shop):
    def richer_and_older(rows):
        return dearer(rows).assign(age=rows.age + 4, score=rows.score * 0.8)

    shop.has_reference(per_hour=40)
    goes_on(shop, 2, lambda rows: rows)
    goes_on(shop, 3 * HOUR / DAY, richer_and_older)
    assert firing(shop) == ["basket"]
    shop.core.accept(MODEL)
    goes_on(shop, 3, richer_and_older)
    assert firing(shop) == []
    goes_on(shop, 0.5, lambda rows: richer_and_older(rows).assign(country="de"))
    assert set(firing(shop)) == {"country"}


def test_a_limit_cannot_be_accepted(shop):
    shop.configure(limits=[{"series": "missing_share", "subject": "age", "max": 0.1}])
    goes_on(shop, 0.2, ageless)
    with pytest.raises(NothingToAccept, match="cannot become normal"):
        shop.core.acceptances.accept_incident(incident_about(shop, "missing_share"))
