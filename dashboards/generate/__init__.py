"""The source of the Grafana dashboards. `python -m dashboards.generate` writes their JSON."""

import json
from pathlib import Path

from dashboards.generate import fleet, itself, kpis, model

FOLDER = Path(__file__).parents[1] / "grafana"


def files() -> dict[Path, str]:
    boards = [page.board() for page in (fleet, model, kpis, itself)]
    return {FOLDER / f"{board['uid']}.json": json.dumps(board, indent=2) + "\n" for board in boards}
