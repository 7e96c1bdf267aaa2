"""Decides which new features get a column of their own. The others are kept as `rare_features` until they recur."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile

from driftline.domain.rows import MAX_FEATURES, NUMBER, TEXT
from driftline.store.events.database import Database, check_width
from driftline.store.events.rare_features import RARE, fold
from driftline.store.events.writes import Write

FREE_FEATURES = 32
"""Up to so many, a model's features get columns with their first value. They add little to the cost of a write."""
RECURRING_ROWS = 20
"""After that, a feature needs so many rows. No check can say anything of fewer."""
_ONE_WRITE_COLUMNS = 16
"""Once so many have been added in that way, the rows must come in several writes: a name may hold a batch's id."""
_NAMES_COUNTED = 20_000


class ColumnPolicy:
    """One for each writing thread. Its counts are lost in a restart, which only delays a column and loses no value."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._rows: dict[tuple[str, str], int] = {}
        """By model and column, the least recently seen first."""

    def narrowed(self, writes: list[Write]) -> list[Write]:
        columns: dict[str, list[str]] = {}
        result = []
        for write in writes:
            if (model := write.model) and write.kind in ("predictions", "reference"):
                before = columns[model] if model in columns else self._columns(model)
                write = self._narrowed(model, write, before)
                columns[model] = list(dict.fromkeys([*before, *_features(write.table.column_names)]))
            result.append(write)
        return result

    def _columns(self, model: str) -> list[str]:
        try:
            return _features(list(self._database.tables(model).columns))
        except KeyError:
            return []

    def _narrowed(self, model: str, write: Write, columns: list[str]) -> Write:
        table, known, offered = write.table, _names(columns), _features(write.table.column_names)
        if len(names := _names(offered) | known) == len(known) or (len(names) <= FREE_FEATURES and RARE not in columns):
            return write
        rows = {name: len(table) - table[name].null_count for name in offered if name.partition(":")[2] not in known}
        usual = [name for name, count in rows.items() if 2 * count >= len(table)]
        check_width([*columns, *usual])
        chosen: list[str] = []
        if not known or write.kind == "reference":
            # These show what is normal, so they need no further proof, unless most of their names are one-off.
            chosen = list(rows) if len(rows) - len(usual) <= max(len(usual), FREE_FEATURES) else usual
        one_write_will_do = len(later_columns(columns)) < _ONE_WRITE_COLUMNS or write.kind == "reference"
        recurring = [name for name, count in rows.items() if self._recurs(model, name, count, one_write_will_do)]
        taken = _names([*chosen, *recurring])
        if len(known | taken) > MAX_FEATURES:
            taken = _names(chosen)
        rare = {name for name in rows if name.partition(":")[2] not in taken}
        if not rare and not known:
            return write
        # The cells' column comes before the new ones, even while it is empty; see `later_columns`.
        table = fold(table, rare)
        late = rows.keys() - rare if known else set()
        return replace(write, table=table.select(sorted(table.column_names, key=late.__contains__)))

    def _recurs(self, model: str, name: str, rows: int, one_write_will_do: bool) -> bool:
        before = self._rows.pop((model, name), 0)
        self._rows[model, name] = before + rows
        if len(self._rows) > _NAMES_COUNTED:
            del self._rows[next(iter(self._rows))]
        return before + rows >= RECURRING_ROWS and (one_write_will_do or before > 0)


def later_columns(columns: Sequence[str]) -> list[str]:
    """Of a model's columns in their order, those whose first values may be in the cells of rare features."""
    return list(dropwhile(RARE.__ne__, columns))[1:]


def _features(columns: Sequence[str]) -> list[str]:
    return [name for name in columns if name.startswith((NUMBER, TEXT))]


def _names(columns: Sequence[str]) -> set[str]:
    """A feature may have two columns, one for numbers and one for text."""
    return {name.partition(":")[2] for name in columns if name != RARE}
