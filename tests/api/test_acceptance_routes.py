"""Accepting one incident over HTTP."""

import pandas as pd

from stories import DAY, arrow_bytes, orders

ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}


def test_an_incident_is_accepted_once_and_that_can_be_undone(api, now):
    start = pd.Timestamp(now).floor("h") - DAY
    api.put("/v1/models/shop/reference", content=arrow_bytes(orders(start - 14 * DAY, 24 * 14, 20)), headers=ARROW)
    api.post("/v1/models/shop/predictions", content=arrow_bytes(orders(start, 24, 20).assign(age=None)), headers=ARROW)
    api.post("/v1/evaluate")
    [alert] = api.get("/v1/alerts").json()["items"]
    assert (alert["labels"], alert["acceptable"]) == ({"feature": "age"}, True)
    route = f"/v1/incidents/{alert['incident']}/accept"

    assert api.delete(route).status_code == 409
    assert api.post(route, json={"by": "ml-owner", "comment": "no longer collected"}).json()["state"] == "resolved"
    assert api.post(route).json()["detail"] == "this incident is over"
    undone = api.delete(route, params={"by": "on-call"}).json()
    assert undone["state"] == "firing"
    done = [(entry["kind"], entry["by"]) for entry in undone["timeline"] if entry["by"]]
    assert done == [("accepted", "ml-owner"), ("unaccepted", "on-call")]
