"""Gives each peer its own virtual environment, since their requirements conflict with each other's and with ours."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
PEERS = {
    "Evidently": ["evidently==0.7.23", "pandas<3"],
    "NannyML": ["nannyml==0.13.1", "statsmodels"],
    "alibi-detect": ["alibi-detect==0.13.0", "pyarrow<18"],  # Newer ones need a numpy that it forbids.
}
_NO_TELEMETRY = dict.fromkeys(("DO_NOT_TRACK", "EVIDENTLY_DISABLE_TELEMETRY", "NML_DISABLE_USAGE_LOGGING"), "1")


def run_peer(name: str, folder: Path) -> dict[str, Any]:
    module = "with_" + name.lower().replace("-", "_")
    run_adapter(name, "run.py", module, folder)
    return json.loads((folder / f"{module}.json").read_text())


def run_adapter(name: str, script: str, *arguments: str | Path) -> None:
    command = [_python(name), HERE / "adapters" / script, *arguments]
    subprocess.run(command, check=True, env=os.environ | _NO_TELEMETRY, stdout=sys.stderr)


def _python(name: str) -> Path:
    home, wanted = HERE / ".envs" / name.lower(), [*PEERS[name], "pyarrow"]
    python, receipt = home / "bin" / "python", home / "installed.txt"
    if not receipt.exists() or receipt.read_text().split() != wanted:
        print(f"Installing {name} into {home}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        uv = shutil.which("uv") or shutil.which("uv", path=Path(sys.executable).parent)
        install = [uv, "pip", "install", "--python", python] if uv else [python, "-m", "pip", "install"]
        subprocess.run([*install, "--quiet", *wanted], check=True)
        receipt.write_text("\n".join(wanted))
    return python
