"""Review labels from before a row could have several answers."""

from contextlib import closing
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, text

from driftline.store.state import StateStore, store
from driftline.store.state.reviews import Review
from driftline.store.state.timelines import ALL_TIME
from stories import MODEL


def test_the_labels_of_format_7_are_kept_and_can_be_corrected(tmp_path):
    old = [Review("a", 1, "cat", "random", "team", 5), Review("a", 2, "1234567.891", "outlier", None, 5)]
    engine = create_engine(f"sqlite:///{tmp_path}/state.sqlite")
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(store.__file__).with_name("migrations")))
        command.upgrade(config, "7")
        insert = text("INSERT INTO reviews VALUES (:source, :id, :timestamp, :label, :reason, :given_by, :given_at)")
        connection.execute(insert, [vars(review) | {"source": MODEL.key} for review in old])
    engine.dispose()
    with closing(StateStore(tmp_path / "state.sqlite")) as opened, opened.write() as state:
        assert state.reviews.given(MODEL, ALL_TIME) == old
        [answers] = state.reviews.add(MODEL, [Review("a", 1, "dog", "random", "team", 9)]).values()
        assert [(answer.label, answer.status) for answer in answers] == [("cat", "replaced"), ("dog", "stands")]
