"""The manual's grants cover what Driftline makes. The server at hand is too old to enforce them."""

import re
from types import SimpleNamespace

import pytest

from driftline.store.clickhouse.cluster import read_url
from driftline.store.clickhouse.schema import _statements
from manual import manual_page

GRANTS = "\n".join(re.findall(r"^GRANT .*", manual_page("clickhouse.md"), re.M))


@pytest.mark.parametrize("options", ["", "?cluster=main", "?cluster=main&replicated=true"])
def test_every_table_engine_and_kind_of_object_is_granted(options):
    cluster = SimpleNamespace(address=read_url(f"clickhouse://warehouse{options}"), local=str, whole=str)
    made = " ".join(text for _, text in _statements(cluster, SimpleNamespace(rows=lambda query: []), "token"))
    needed = {f"TABLE ENGINE ON {engine} " for engine in re.findall(r"ENGINE = (\w+)", made)}
    needed |= {f"CREATE {kind}" for kind in re.findall(r"CREATE (?:MATERIALIZED )?(\w+)", made)}
    needed |= {"REMOTE"} if "Distributed" in made else set()
    assert len(needed) >= 4
    assert [grant for grant in needed if grant not in GRANTS] == []
