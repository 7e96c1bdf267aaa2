import pytest

import servers


@pytest.fixture(scope="module")
def postgresql():
    with servers.postgresql() as server:
        yield server
