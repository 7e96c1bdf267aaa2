import pytest

from stories import Shop


@pytest.fixture
def twin(tmp_path):
    """A second shop, to which the rows in question never come."""
    other = Shop(tmp_path / "twin")
    yield other
    other.core.close()
