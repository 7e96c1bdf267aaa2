"""A watched slice's condition, such as `region = east and amount > 1000`. It is parsed as data, and never is SQL."""

import operator
import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import NUMBER, TEXT
from driftline.ingest import canonical
from driftline_detectors.finding import Flags

_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s"'(),<>=!]+)"""
_CLAUSE = re.compile(
    rf"\s*(?P<name>{_WORD})(?:\s*(?P<sign><=|>=|!=|==?|<|>)\s*(?P<value>{_WORD})"
    rf"|\s+in\s*\(\s*(?P<values>{_WORD}(?:\s*,\s*{_WORD})*)\s*\))(?:\s+and\s+(?=\S)|\s*$)",
    re.IGNORECASE,
)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FIELDS = ("version", "prediction", "score")


@dataclass(frozen=True)
class Clause:
    name: str
    sign: str
    values: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        return [self.name] if self.name in _FIELDS else [NUMBER + self.name, TEXT + self.name]

    def holds(self, table: pa.Table) -> Flags:
        """A missing value meets no condition, not even `!=`."""
        found = np.zeros(table.num_rows, bool)
        for column in (table[name] for name in self.columns if name in table.column_names):
            if self.sign in _ORDERS:
                numbers = column if pa.types.is_floating(column.type) else pa.array(_numbers(column.to_pylist()))
                found |= _ORDERS[self.sign](numbers.to_numpy(zero_copy_only=False), float(self.values[0]))
            else:
                spelled = [value if self.name == "version" else canonical(value) for value in self.values]
                wanted = pa.array(_numbers(spelled) if pa.types.is_floating(column.type) else spelled)
                equal = pc.is_in(column, wanted).to_numpy()
                found |= (equal != (self.sign == "!=")) & column.is_valid().to_numpy()
        return found


@lru_cache(maxsize=1024)
def parse_condition(text: str) -> tuple[Clause, ...]:
    """
    >>> parse_condition("region in (east, 'north west') and amount>1000")[0]
    Clause(name='region', sign='=', values=('east', 'north west'))
    """
    clauses: list[Clause] = []
    at = 0
    while at < len(text) or not clauses:
        if not (match := _CLAUSE.match(text, at)):
            raise ValueError(f"cannot read '{text[at:]}'; write clauses such as region = east and amount > 1000")
        values = tuple(_unquoted(word) for word in re.findall(_WORD, match["value"] or match["values"]))
        sign = (match["sign"] or "=").replace("==", "=")
        if sign in _ORDERS and np.isnan(_numbers(list(values))[0]):
            raise ValueError(f"{sign} needs a number, not '{values[0]}'")
        clauses.append(Clause(_unquoted(match["name"]), sign, values))
        at = match.end()
    return tuple(clauses)


def meets(table: pa.Table, condition: str) -> Flags:
    return np.asarray(np.all([clause.holds(table) for clause in parse_condition(condition)], axis=0))


def _unquoted(word: str) -> str:
    return word[1:-1] if word[0] in "\"'" else word


def _numbers(texts: list[str]) -> list[float]:
    return list(pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").astype(float))
