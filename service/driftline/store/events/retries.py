"""Which rows of a batch are new. Each query reads the relation `batch`, and gives the `seq` of the rows to keep.

There is no primary key: an anti-join over the batch's own time range costs the same however much is stored.
"""

from driftline.times import DAY

# A sender that gave no timestamp has its row stamped on arrival, so its retry can only be told by its content.
RETRY_SPAN = DAY


def _first_copies(table: str, identity: list[str], which: str, stored_range: str) -> str:
    same = " AND ".join(f"old.{column} IS NOT DISTINCT FROM new.{column}" for column in identity)
    return f"""
        SELECT seq FROM (
            SELECT min(seq) AS seq, {", ".join(identity)} FROM batch WHERE {which} GROUP BY ALL
        ) new ANTI JOIN (SELECT * FROM {table} WHERE {stored_range}) old ON {same}"""


def new_rows(table: str, stamped: list[str], unstamped: list[str], identified: str, span: tuple[int, int]) -> str:
    """Rows for which `identified` holds are told apart by `stamped` columns, or by `unstamped` ones if undated."""
    first, last = span
    dated = _first_copies(table, stamped, f"{identified} AND stamped", f"timestamp BETWEEN {first} AND {last}")
    recent = f"timestamp = arrived AND timestamp >= (SELECT min(arrived) FROM batch WHERE NOT stamped) - {RETRY_SPAN}"
    undated = _first_copies(table, unstamped, f"{identified} AND NOT stamped", recent)
    return f"SELECT seq FROM batch WHERE NOT ({identified}) UNION ALL {dated} UNION ALL {undated}"


def new_labels(table: str) -> str:
    """An undated label is a retry only if it repeats the id's latest: 0, 1, 0 is a correction and its undoing."""
    return f"""
        SELECT seq FROM (
            SELECT *, lag(label) OVER turn AS previous, lag(arrived) OVER turn AS previous_arrival FROM (
                SELECT seq, arrived, id, timestamp, label, false AS fresh FROM {table}
                WHERE id_hash IN (SELECT md5_number_lower(id) FROM batch)
                UNION ALL
                SELECT seq, arrived, id, CASE WHEN stamped THEN timestamp END, label, true FROM batch
            ) WINDOW turn AS (PARTITION BY id ORDER BY seq)
        )
        QUALIFY fresh AND CASE
            WHEN timestamp IS NULL THEN previous IS DISTINCT FROM label OR previous_arrival < arrived - {RETRY_SPAN}
            ELSE seq = min(seq) OVER (PARTITION BY id, timestamp, label)
        END"""
