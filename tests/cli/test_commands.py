import socket
import subprocess
import sys
from pathlib import Path

import pytest


def test_help_loads_no_heavy_library():
    code = "import sys, driftline.cli; print(*{'numpy', 'pyarrow', 'fastapi', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_version(driftline):
    assert driftline("--version").stdout.startswith("driftline 0.")


def test_new_secrets_make_a_config_without_warnings(driftline):
    hook, token = driftline("secret").stdout.strip(), driftline("secret", "token").stdout.strip()
    Path("c.yaml").write_text(f"""
        notify: [{{type: webhook, url: "https://hooks.example/x", secret: {hook}}}]
        tokens: [{{name: me, role: admin, token: {token}}}]""")
    result = driftline("check-config", "c.yaml")
    assert (result.exit_code, result.stderr) == (0, "")
    assert hook != driftline("secret").stdout.strip()


def test_check_config_names_the_subdivisions_of_a_country_whose_holidays_differ(driftline):
    Path("c.yaml").write_text("{holidays: gb, kpis: {orders: {holidays: [DE-BY, JP]}}}")
    [note] = driftline("check-config", "c.yaml").stderr.splitlines()
    assert "ENG, NIR, SCT, WLS" in note


def test_check_config_warns_without_quoting_secrets(driftline):
    Path("c.yaml").write_text("""
        retention: {rows: 30d}
        models: {loans: {labels_mature_after: 45d}}
        notify: [{type: webhook, url: 'https://h.example/private'}, {type: slack, url: 'https://h.example/private2'}]""")
    result = driftline("check-config", "c.yaml")
    assert result.exit_code == 0
    assert "the labels of loans mature after" in result.stderr
    assert "unsigned" in result.stderr
    assert "private" not in result.output


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("check-config typo.yaml", "did you mean 'timezone'"),
        ("serve --config typo.yaml", "did you mean 'timezone'"),
        ("serve --config absent.yaml", "absent.yaml"),
        ("serve --host 0.0.0.0 --port 0", "driftline secret"),
        ("serve --port http", "--port"),
        ("serve --port 0 --data-dir typo.yaml", "data directory"),
        ("send kpis absent.csv", "no such file"),
        ("backup b.tar", "holds no Driftline data"),
        ("restore absent.tar", "absent.tar"),
        ("export rows.parquet", "--model or --kpi"),
        ("export rows.csv --model loans", "rows.parquet"),
        ("erase --model loans --from 2025-01-01", "both --from and --to"),
        ("erase --model loans --id 7 --labels", "either ids"),
        ("erase --model loans --ids-from absent.txt", "absent.txt"),
        ("replay", "--predictions"),
        ("replay --predictions absent.csv", "absent.csv"),
        ("replay --predictions absent.csv --window soon", "--window"),
    ],
)
def test_a_mistake_gets_one_clear_line(driftline, words, says):
    Path("typo.yaml").write_text("timzone: UTC")
    result = driftline(*words.split())
    [line] = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (2, "")
    assert says in line
    assert not Path("driftline-data").exists()


def test_a_port_in_use_is_named(driftline):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = driftline("serve", env={"DRIFTLINE_PORT": str(taken.getsockname()[1])})
    assert result.exit_code == 2
    assert "already in use" in result.stderr


def test_a_backup_into_a_folder_that_is_not_there_yet_makes_it(driftline, shop):
    shop.send("predictions", [{"id": "p-1", "prediction": 1}])
    shop.core.close()
    assert driftline("backup", "backups/", "--data-dir", shop.folder).exit_code == 0
    assert [path.suffix for path in (shop.folder.parent / "backups").iterdir()] == [".tar"]
    shop.core = None
    shop.restart()
