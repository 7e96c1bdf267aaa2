import socket
from datetime import timedelta

import standardwebhooks

from driftline.domain.times import wall_clock
from serving import CSV, SECRET, Served, eventually, loans, raise_alert, receiver


def test_kill_9_loses_no_row_and_no_message_and_repeats_no_alert(tmp_path):
    with (
        receiver() as hook,
        Served(tmp_path, {"notify": [{"type": "webhook", "url": hook.url, "secret": SECRET}]}) as it,
    ):
        hook.status = 503
        alert = raise_alert(it.client, wall_clock())
        eventually(lambda: "message not delivered" in it.log.read_text())
        it.kill()
        logged, hook.status = it.log.read_text(), 200

        it.start()
        it.client.post("/v1/evaluate").raise_for_status()
        eventually(lambda: all(d["state"] == "delivered" for d in it.client.get("/v1/deliveries").json()["items"]))
        assert it.client.get("/v1/models/loans/summary").json()["predictions"] == 480
        assert [m["data"]["id"] for m in hook.accepted if m["data"]["check"] == "novel_class"] == [alert["id"]]
        assert all(standardwebhooks.Webhook(SECRET).verify(body, headers) for headers, body in hook.requests)
        assert "private-path" not in logged + it.log.read_text()


def test_the_scheduler_evaluates_and_sigterm_finishes_the_request_under_way(tmp_path):
    body = b'{"prediction": 1}'
    head = f"POST /v1/models/late/predictions HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(body)}\r\n"
    head += "content-type: application/json\r\nexpect: 100-continue\r\n\r\n"
    with Served(tmp_path) as it:
        rows = loans(wall_clock() - timedelta(hours=3), hours=3).to_csv(index=False)
        it.client.post("/v1/models/loans/predictions", content=rows, headers=CSV).raise_for_status()
        eventually(lambda: it.client.get("/v1/models/loans").json()["judged_until"])

        with socket.create_connection(("127.0.0.1", it.client.base_url.port), timeout=60) as sender:
            sender.sendall(head.encode())
            assert b"100 Continue" in sender.recv(1000)
            it.process.terminate()
            eventually(lambda: '"stopping"' in it.log.read_text())
            sender.sendall(body)
            assert sender.recv(1000).startswith(b"HTTP/1.1 200")
        assert it.process.wait(60) == 0
        assert {line["level"] for line in it.logged()} == {"info"}
