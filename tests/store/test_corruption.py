"""A damaged file is called corrupt, whether that shows at the start or in a later read."""

import shutil
from contextlib import closing

import pytest

from driftline.config import Config
from driftline.core import Driftline
from driftline.store.errors import StoreUnavailable
from writes import ALWAYS, add

DAMAGE = {
    "header": lambda data: data[:200] + b"x" * 9000 + data[9200:],
    "cut short": lambda data: data[: len(data) // 2],
    "another kind of file": lambda _: b"text" * 5000,
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    with closing(Driftline(Config(), folder := tmp_path_factory.mktemp("sound"))) as core:
        rows = [{"id": str(n), "prediction": "1", "timestamp": n, "number:a": n**0.5} for n in range(60_000)]
        add(core.events, "predictions", rows)
    return folder


@pytest.mark.parametrize("name", ["events.duckdb", "state.sqlite"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=list(DAMAGE))
def test_a_corrupt_file_is_named_with_the_way_out(sound, tmp_path, name, damage):
    file = shutil.copytree(sound, tmp_path / "block-storage") / name
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(StoreUnavailable, match=f"{name} is corrupt .* `driftline restore`"):
        Driftline(Config(), file.parent)


def test_a_bad_block_is_called_corrupt_when_it_is_read(sound, tmp_path):
    data, found = (sound / "events.duckdb").read_bytes(), []
    for start in range(100_000, len(data), 1 << 18):
        folder = shutil.copytree(sound, tmp_path / str(start))
        (folder / "events.duckdb").write_bytes(data[:start] + b"x" * 100 + data[start + 100 :])
        try:
            with closing(Driftline(Config(), folder)) as core:
                assert sum(map(len, core.events.predictions("m", ALWAYS))) == 60_000
        except StoreUnavailable as error:
            found.append(str(error))
    assert len(found) > 2
    assert all("is corrupt" in reason for reason in found)
