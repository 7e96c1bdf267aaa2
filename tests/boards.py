"""The committed dashboards and rules, as tests read them."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

FOLDER = Path(__file__).parents[1] / "dashboards"
PROMETHEUS = FOLDER / "prometheus"
BOARDS = {path.stem: json.loads(path.read_text()) for path in sorted((FOLDER / "grafana").glob("*.json"))}


def loaded(name: str) -> dict:
    return yaml.safe_load((PROMETHEUS / name).read_text())


def queries(board: dict) -> Iterator[tuple[dict, dict]]:
    """Each with its panel. An annotation stands for both."""
    yield from ((panel, target) for panel in board["panels"] for target in panel.get("targets", []))
    yield from ((mark, mark) for mark in board["annotations"]["list"])


def variables(board: dict) -> list[dict]:
    return [each for each in board["templating"]["list"] if each["type"] == "query"]
