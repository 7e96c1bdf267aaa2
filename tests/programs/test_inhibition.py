"""A real Alertmanager with kube-prometheus-stack's inhibit rules, reached by the push and by the shipped rules."""

import contextlib

import pytest

from driftline.domain.times import wall_clock
from programs.daemons import daemon, point_at, prometheus
from serving import Served, eventually, program, receiver


def _muting(source: str, target: str, *equal: str) -> dict:
    return {"source_matchers": [source], "target_matchers": [target], "equal": list(equal)}


STOCK_INHIBIT_RULES = [
    _muting("severity = critical", "severity =~ warning|info", "namespace", "alertname"),
    _muting("severity = warning", "severity = info", "namespace", "alertname"),
    _muting("alertname = InfoInhibitor", "severity = info", "namespace"),
    {"target_matchers": ["alertname = InfoInhibitor"]},
]
LIMITED = {"window": "1m", "grace": "0s", "limits": [{"series": "volume", "max": 5}]}


def alertmanager(folder, hook: str):
    """It routes one namespace only, as the operator makes an AlertmanagerConfig do."""
    ours = {"receiver": "hook", "matchers": ["namespace = ml"]}
    route = {"receiver": "nobody", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s", "routes": [ours]}
    receivers = [{"name": "nobody"}, {"name": "hook", "webhook_configs": [{"url": hook}]}]
    config = {"route": route, "receivers": receivers, "inhibit_rules": STOCK_INHIBIT_RULES}
    return daemon("prometheus-alertmanager", folder, config, "--storage.path=alerts", "--cluster.listen-address=")


@pytest.mark.parametrize("way", ["push", "rules"])
def test_one_models_warning_is_delivered_while_another_is_critical(tmp_path, way):
    program("prometheus"), program("prometheus-alertmanager")

    def overloads(model: str) -> dict:
        """Gives the labels under which its alert reaches the receiver."""
        start = wall_clock().timestamp() - 900
        rows = [{"timestamp": start + second, "prediction": second % 2} for second in range(900)]
        served.client.post(f"/v1/models/{model}/predictions", json=rows).raise_for_status()
        served.client.post("/v1/evaluate").raise_for_status()

        def delivered() -> list[dict]:
            alerts = (alert["labels"] for message in hook.accepted for alert in message["alerts"])
            return [labels for labels in alerts if (labels.get("model"), labels.get("check")) == (model, "limit")]

        return eventually(delivered, patience=60)[0]

    with contextlib.ExitStack() as stack:
        hook = stack.enter_context(receiver())
        manager = stack.enter_context(alertmanager(tmp_path, hook.url))
        push = [{"type": "alertmanager", "url": str(manager.base_url), "labels": {"namespace": "ml"}}]
        models = {"loans": LIMITED, "churn": LIMITED | {"checks": {"limit": {"severity": "warning"}}}}
        served = stack.enter_context(Served(tmp_path, {"models": models, "notify": push if way == "push" else []}))
        if way == "rules":
            point_at(tmp_path, served.url)
            namespace = [{"target_label": "namespace", "replacement": "ml"}]
            stack.enter_context(prometheus(tmp_path, [manager.base_url.netloc.decode()], relabel_configs=namespace))

        shared = {"namespace": "ml", "check": "limit", "subject": "volume"}
        assert overloads("loans") == shared | {"alertname": "DriftlineAlert", "model": "loans", "severity": "critical"}
        assert overloads("churn") == shared | {"alertname": "DriftlineWarning", "model": "churn", "severity": "warning"}
        states = {(a["labels"].get("model"), a["status"]["state"]) for a in manager.get("/api/v2/alerts").json()}
        assert states >= {("loans", "active"), ("churn", "active")}
