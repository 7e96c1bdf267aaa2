"""Puts a change in a feature's values into words. A value is quoted only if enough rows share it."""

from collections import Counter

from driftline_detectors.features.lists import title
from driftline_detectors.features.vocabulary import bucket_columns
from driftline_detectors.stats.signals import Evidence
from driftline_detectors.wording import MIN_ROWS_SHOWN, category, percent, percents

_QUOTED = 3  # The most new values that a summary names.
_MOST_OF_IT = 0.7
_FEWEST_BUCKETS = 4  # With fewer, one that fills up may well hold many values.


def extent(seen: Evidence) -> str:
    """By the rows that have a value, for a signal that weighs them or counts them in pairs."""
    return seen.extent(rows=seen.total("valid", seen.signal.sum[1]))


def top_value(seen: Evidence, share: float) -> str | None:
    """The value that has taken about this share of the rows, if its windows had enough of it to name it."""
    name = seen.signal.sum[1]
    counts = Counter({value: seen.total("top", name, value) for value in seen.table.named("top", name)})
    fewest = max(MIN_ROWS_SHOWN, share * seen.total("valid", name) / 3)
    return next((category(value) for value, rows in counts.most_common(1) if rows >= fewest), None)


def fills_one_bucket(seen: Evidence) -> bool:
    """Whether one of a feature's many values makes up most of what the signal has gained."""
    name = seen.signal.sum[1]
    known, gain = seen.schema.watched[name].vocabulary, seen.observed - seen.expected
    if not known or known.buckets < _FEWEST_BUCKETS:
        return False
    before, after = (
        each.take(bucket_columns(name, known))[0] / each["weighed", name] for each in (seen.reference, seen.sums)
    )
    return bool((after - before).max() >= _MOST_OF_IT * gain)


def share_moved(seen: Evidence) -> str:
    """For the share of one value, or the share up to a cut."""
    (kind, name, value), before, after = seen.signal.sum, seen.expected, seen.observed
    if kind == "is":
        shared = max(after * seen.rows, before * seen.reference_rows) >= MIN_ROWS_SHOWN
        what = f"{title(name)} = {category(value)}" if shared else f"one rare value of {title(name)}"
    elif after > before:
        what = f"{title(name)} of at most {float(value):,.10g}"
    else:
        what, before, after = f"{title(name)} above {float(value):,.10g}", 1 - before, 1 - after
    return _moved(what, before, after, seen)


def band_filled(seen: Evidence) -> str:
    _, name, low, high = seen.signal.sum
    what = f"{title(name)} between {float(low):,.10g} and {float(high):,.10g}"
    return _moved(what, seen.expected, seen.observed, seen)


def new_values(seen: Evidence) -> str:
    name = seen.signal.sum[1]
    counts = Counter({each: seen.total("new", name, each) for each in seen.table.named("new", name)})
    quoted = ", ".join(category(each) for each, rows in counts.most_common(_QUOTED) if rows >= MIN_ROWS_SHOWN)
    values = "values that the reference lacks" + f" ({quoted})" * bool(quoted)
    return f"{title(name)} has {values} in {percent(seen.observed)} of predictions {seen.extent()}"


def takeover(seen: Evidence) -> str:
    name, share = seen.signal.sum[1], (seen.observed - seen.expected) / (1 - seen.expected)
    known = seen.schema.watched[name].vocabulary
    columns = [*bucket_columns(name, known), ("weighed", name)] if known else [seen.signal.sum, seen.signal.count]
    before, after = (
        own[:-1].sum() / own[-1] for own in (each.take(columns)[0] for each in (seen.reference, seen.sums))
    )
    if value := top_value(seen, share):
        what = f"{title(name)} = {value}"
    elif len(columns) > _FEWEST_BUCKETS and after - before < 2 * share:
        what = f"one value of {title(name)}"
    else:
        return _moved(f"rare and new values of {title(name)}", before, after, seen)
    return f"{what} has taken over about {percent(round(share, 2))} of predictions {extent(seen)}"


def all_new(seen: Evidence) -> str:
    usual, now = percents(seen.expected, seen.observed)
    change = f"those that the reference knows fell from {usual} to {now} of predictions"
    return f"the values of {title(seen.signal.sum[1])} are suddenly new: {change} {extent(seen)}"


def fewer_values(seen: Evidence) -> str:
    usual, now = percents(seen.expected, seen.observed)
    change = f"rows that repeat the value of a nearby row rose from {usual} to {now}"
    return f"{title(seen.signal.sum[1])} has far fewer different values than before: {change} {extent(seen)}"


def _moved(what: str, before: float, after: float, seen: Evidence) -> str:
    usual, now = percents(before, after)
    return f"{what} {'rose' if after > before else 'fell'} from {usual} to {now} of predictions {extent(seen)}"
