"""The manual's links lead somewhere, and its examples of config are valid."""

import re
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from driftline.config import Config
from driftline_detectors.checks import CHECKS
from manual import ROOT, manual_page

INDEX = ROOT / "docs" / "README.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def tokens(page: Path) -> list:
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    found = tokens(page)
    headings = [found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each relative link and image."""
    inline = [child for token in tokens(page) for child in token.children or ()]
    targets = [target for child in inline if (target := child.attrs.get("href") or child.attrs.get("src"))]
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [(to, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))]
    assert broken == []


def test_the_index_lists_every_page():
    assert set(INDEX.parent.rglob("*.md")) - {to for to, _ in links(INDEX)} == {INDEX}


def test_every_example_of_a_config_is_accepted():
    blocks = [token.content for page in PAGES for token in tokens(page) if token.info == "yaml"]
    # The others are Helm's, Prometheus's and KServe's, or take their values from the environment.
    ours = [each for each in map(yaml.safe_load, blocks) if each.keys() & {"models", "kpis", "retention"}]
    assert len(ours) >= 5
    for example in ours:
        Config.model_validate({key: value for key, value in example.items() if "${" not in str(value)})


def test_the_architecture_names_every_folder_and_only_files_that_exist():
    named = set(re.findall(r"`([\w/.]+(?:/|\.py|\.md))`", manual_page("architecture.md")))
    packages = [path.parent for top in ("service", "detectors") for path in (ROOT / top).rglob("__init__.py")]
    assert [each for each in packages if not any(f"{each.as_posix()}/".endswith(f"/{name}") for name in named)] == []

    tops = [ROOT / top for top in ("benchmarks", "client", "dashboards", "deploy", "detectors", "helm", "service")]
    paths = [path.as_posix() for top in (*tops, ROOT / "tests") for path in (top, *top.rglob("*"))]
    assert [name for name in named if not any(path.endswith(f"/{name.rstrip('/')}") for path in paths)] == []


def test_the_check_that_the_architecture_shows_is_the_one_that_is_tested():
    [shown] = [token.content for token in tokens(ROOT / "docs" / "architecture.md") if token.info == "python"]
    tested = (ROOT / "tests" / "toys" / "flat_scores.py").read_text(encoding="utf-8")
    after_imports = [text[text.index("_FEWEST_ROWS") :] for text in (shown.replace("@CHECKS.register\n", ""), tested)]
    assert after_imports[0] == after_imports[1]

    exec(shown, {})
    CHECKS.unregister("flat_scores")  # Fails unless the example has registered it.
