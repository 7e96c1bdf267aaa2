"""A full disk, under the real process: writes are refused, nothing acknowledged is lost, and it recovers unaided."""

import resource
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

from serving import Served, eventually

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")

MIB = 2**20
ROWS = 100
# The rows have no ids, so one that was stored although refused would be counted twice.
BODY = [{"prediction": row % 2, "note": np.random.default_rng(row).bytes(5000).hex()} for row in range(ROWS)]


@pytest.fixture
def disk(tmp_path):
    """A running service, and a way to leave it so many bytes of room for a while.

    That is a small file system where one may be mounted, and otherwise a limit on the size of the process's files.
    """
    (data := tmp_path / "driftline-data").mkdir()
    mounted = not subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100m", "tmpfs", data]).returncode

    @contextmanager
    def leaving(room: int):
        if mounted:
            with (data / "ballast").open("wb", buffering=0) as ballast:
                ballast.truncate(ballast.write(bytes(100 * MIB)) - room)
            yield
            (data / "ballast").unlink()
        else:
            # The log is a file too, so even the least room has to hold that.
            resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (max(room, 50_000), resource.RLIM_INFINITY))
            yield
            resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    try:
        with Served(tmp_path) as served:
            yield served, leaving
    finally:
        if mounted:
            subprocess.run(["umount", data], check=True)


def test_a_full_disk_refuses_writes_and_recovers_by_itself(disk):
    served, leaving = disk

    def post():
        return served.client.post("/v1/models/m/predictions", json=BODY)

    def stored() -> int:
        return served.client.get("/v1/models/m/summary").raise_for_status().json()["predictions"]

    def is_refusal(answer) -> bool:
        return (answer.status_code, answer.headers["retry-after"]) == (503, "5") and "full disk" in answer.json()[
            "detail"
        ]

    acknowledged = 0
    with leaving(20 * MIB):  # The log fits until its first checkpoint, which does not.
        while (answer := post()).status_code == 200 and acknowledged < 100 * ROWS:
            acknowledged += answer.json()["accepted"]
        assert is_refusal(answer)
        assert is_refusal(post())
        assert "could not be checkpointed" in served.log.read_text()
    with leaving(0):
        assert is_refusal(served.client.post("/v1/models/new/predictions", json=BODY[:6]))
        assert is_refusal(served.client.put("/v1/models/m", json={"owner": "risk"}))
        assert served.client.get("/healthz").status_code == served.client.get("/metrics").status_code == 200
        assert stored() == acknowledged > 0

    acknowledged += post().raise_for_status().json()["accepted"]
    served.client.put("/v1/models/m", json={"owner": "risk"}).raise_for_status()
    eventually(lambda: served.client.post("/v1/evaluate").json() == {"failed": []})
    assert served.client.get("/readyz").status_code == 200
    served.kill()
    served.start()
    assert stored() == acknowledged
