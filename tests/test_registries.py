"""A check or a metric is named in few source files. All other code asks the registries."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

from driftline_detectors.checks import CHECKS
from driftline_detectors.metrics import METRICS

ROOT = Path(__file__).parent.parent
SOURCES = sorted(
    path for folder in ("service", "detectors") for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".js")
)
MAX_FILES = 3

# The uses of an everyday word that do not mean the check or the metric.
OTHER_MEANINGS = {
    # The query parameter that sets the size of a page.
    "limit": r'\blimit"?: (\d|PAGE|ROWS|cursor \?)',
    # The summary's fixed field of rates by group.
    "fairness": r'found\.fairness|quality\["fairness"\]|"fairness" in quality|"fairness": fairness',
    # The API's fixed field that holds a feature's distances, such as PSI.
    "drift": r'\.drift\b|\[name\]\["drift"\]|"drift": (distance|drift_statistics)\b',
}


@cache
def words_in_python(code: str) -> set[str]:
    """Whole string literals, and the modules and names that are imported from the checks and the metrics."""
    words = set()
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.add(node.value)
        elif isinstance(node, ast.ImportFrom) and re.match(r"driftline_detectors\.(checks|metrics)", node.module or ""):
            words |= {*node.module.split("."), *(alias.name.lower() for alias in node.names)}
    return words


def uses(name: str, code: str, suffix: str) -> bool:
    """A name with an underscore counts anywhere, even in a comment. An everyday word counts where code uses it."""
    if "_" in name:
        return bool(re.search(rf"\b{name}\b", code))
    if name in OTHER_MEANINGS:
        code = re.sub(OTHER_MEANINGS[name], lambda found: found[0].replace(name, "other"), code)
    if suffix == ".py":
        return name in code and name in words_in_python(code)
    literal, key, member = rf"""["'`]{name}["'`]""", rf"[{{,]\s*{name}\s*(:|(,[\w\s,]*)?\}})", rf"\.{name}\b"
    return bool(re.search(f"{literal}|{key}|{member}", code))


@pytest.mark.parametrize("name", sorted({*CHECKS, *METRICS}))
def test_a_name_is_in_at_most_three_source_files(name):
    files = [str(path.relative_to(ROOT)) for path in SOURCES if uses(name, path.read_text("utf-8"), path.suffix)]
    assert len(files) <= MAX_FILES, files
    assert files or METRICS[name].estimates  # Only an estimate's name is derived, and written nowhere.


@pytest.mark.parametrize(
    ("name", "code", "suffix", "counts"),
    [
        ("no_data", "# as no_data does", ".py", True),
        ("roc_auc", "estimated_roc_auc = 1", ".py", False),
        ("limit", 'if alert.check == "limit": pass', ".py", True),
        ("limit", "from driftline_detectors.checks.limit import NAME", ".py", True),
        ("limit", 'limit = "a limit was crossed"', ".py", False),
        ("limit", 'const titles = { limit: "Limits" };', ".js", True),
        ("limit", "get(path, { limit: 20 });", ".js", False),
        ("recall", "const { recall, rows } = summary;", ".js", True),
        ("fairness", "model.checks.fairness", ".js", True),
    ],
)
def test_what_counts_as_a_use(name, code, suffix, counts):
    assert uses(name, code, suffix) == counts
