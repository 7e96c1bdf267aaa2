"""A state file that was cut to nothing is not a new install."""

import pytest

from driftline.core import Driftline
from driftline.store.errors import StoreCorrupt
from stories import MONDAY, Shop, orders


def test_an_empty_state_file_beside_stored_rows_is_called_corrupt(tmp_path):
    shop = Shop(tmp_path)
    shop.send("predictions", orders(MONDAY, 1))
    shop.core.close()
    (tmp_path / "state.sqlite").write_bytes(b"")
    with pytest.raises(StoreCorrupt, match="the file is empty"):
        Driftline(shop.config, tmp_path)
