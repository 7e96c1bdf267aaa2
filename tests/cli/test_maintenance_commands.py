import stat
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pandas as pd

from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.times import wall_clock
from serving import Served, loans
from stories import summary_of

TOKEN = "a-token-for-the-tests"


def test_a_running_service_is_exported_erased_backed_up_and_restored(driftline):
    def run(*words, status=0):
        result = driftline(*words, env={"DRIFTLINE_TOKEN": TOKEN})
        assert result.exit_code == status, result.output
        return result.output

    rows = loans(wall_clock() - timedelta(hours=3), hours=3)
    rows.to_csv("rows.csv", index=False)
    Path("ids.txt").write_text("p-0-1\r\np-0-2\r\n\r\n")
    Path("backups").mkdir()
    with Served(Path.cwd(), {"tokens": [{"name": "me", "token": TOKEN, "role": "admin"}]}) as it:
        model = ("--model", "loans.v2", "--url", it.url)
        run("send", "predictions", "rows.csv", *model)
        assert "would erase from loans.v2: 2 predictions" in run("erase", "--ids-from", "ids.txt", *model, status=2)
        assert run("erase", "--id", "p-0-0", "--yes", *model) == "erased from loans.v2: 1 prediction\n"
        run("export", "out.parquet", *model)
        assert list(pd.read_parquet("out.parquet").id) == list(rows.id[1:])
        assert "no model 'absent'" in run("export", "no.parquet", "--model", "absent", "--url", it.url, status=2)

        run("backup", "backups")
        run("backup", "remote.tar", "--url", it.url)
        assert "already exists" in run("backup", "remote.tar", status=2)
        assert "DRIFTLINE_TOKEN" in driftline("backup", "no.tar").stderr
        assert "already holds data" in run("restore", "remote.tar", status=2)
        assert "in use by another process" in run("serve", "--port", "0", status=2)
        assert it.client.get("/readyz").status_code == 200

    run("backup", "stopped.tar")  # After a kill, with the rows still in the write-ahead log.
    assert stat.S_IMODE(Path("stopped.tar").stat().st_mode) == 0o600
    assert not [*Path().glob("no.*"), *Path().rglob(".driftline-*"), *Path().rglob("backup.tmp")]
    for backup in ("backups", "remote.tar", "stopped.tar"):
        assert "with 1 source" in run("restore", backup, "--data-dir", f"from-{backup}")
        with closing(Driftline(Config(), Path(f"from-{backup}"))) as core:
            assert summary_of(core, "loans.v2")["predictions"] == len(rows) - 1
