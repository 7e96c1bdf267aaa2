"""Seeded traffic for three models of a German parcel marketplace, healthy or with one planted fault.

Each feature is a transform of a hidden normal score. Scores are correlated with each other, follow the hour, the
weekend and public holidays, wander from day to day and from hour to hour, and repeat when a customer comes straight
back. The same seed gives the same rows with and without a fault, apart from what the fault changes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import holidays
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit, ndtr, softmax, stdtrit

ZONE, COUNTRY = "Europe/Berlin", "DE"
HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
QUEUES = ["tracking", "late", "damaged", "refund", "address", "invoice", "lost", "customs", "account", "legal"]

Transform = Callable[[np.ndarray], np.ndarray]


def skewed(median: float, sigma: float, digits: int = 2) -> Transform:
    return lambda z: (median * np.exp(sigma * z)).round(digits)


def heavy(scale: float, freedom: float) -> Transform:
    grid = np.linspace(-7, 7, 2801)
    return lambda z: (scale * np.interp(z, grid, stdtrit(freedom, ndtr(grid)))).round(3)


def mostly_zero(zeros: float, median: float) -> Transform:
    return lambda z: np.where(ndtr(z) < zeros, 0, (median * np.exp(z - 1)).round(2))


def count(mean: float) -> Transform:
    return lambda z: np.floor(np.log(ndtr(-z)) / np.log(mean / (1 + mean))).astype(np.int64)


def flag(share: float) -> Transform:
    return lambda z: ndtr(z) > 1 - share


def one_of(values: list, skew: float = 1) -> Transform:
    """Shares follow Zipf's law."""
    edges = np.cumsum(1 / np.arange(1, len(values) + 1) ** skew)
    return lambda z: np.array(values, object if isinstance(values[0], str) else None)[
        np.searchsorted(edges[:-1] / edges[-1], ndtr(z))
    ]


def numbered(prefix: str, size: int) -> list[str]:
    return [f"{prefix}-{number}" for number in range(size)]


FEATURES: dict[str, Transform] = {
    "basket_eur": skewed(45, 0.9),
    "weight_kg": skewed(1.8, 1.1),
    "distance_km": skewed(120, 0.8, 1),
    "session_s": skewed(210, 1.3, 0),
    "account_days": skewed(400, 1.0, 0),
    "seller_sales": skewed(900, 2.0, 0),
    "lookup_ms": skewed(35, 0.5, 1),
    "volume_l": skewed(9, 1.0, 1),
    "price_gap": heavy(4, 3),
    "balance_eur": heavy(60, 1.5),
    "eta_error_h": heavy(2, 2.5),
    "spend_change": heavy(0.2, 4),
    "discount_eur": mostly_zero(0.7, 8),
    "refunded_eur": mostly_zero(0.92, 30),
    "tip_eur": mostly_zero(0.85, 2),
    "insured_eur": mostly_zero(0.98, 300),
    "items": count(2),
    "past_orders": count(14),
    "failed_logins": count(0.08),
    "page_views": count(7),
    "open_tickets": count(0.4),
    "age": lambda z: np.clip(41 + 13 * z, 18, 90).astype(np.int64),
    "seller_rating": lambda z: (1 + 4 * expit(2 + z)).round(1),
    "depot_load": lambda z: expit(z).round(3),
    "text_vector_0": lambda z: z.round(5),
    "text_vector_1": lambda z: (z + 2 * np.sign(z)).round(5),
    "tariff": one_of([10, 20, 21, 35, 90]),
    "depot": one_of([100 + 37 * n % 61 for n in range(60)], 0.7),
    "postcode": one_of([10115 + 7919 * n % 89000 for n in range(3000)], 0.6),
    "floor": one_of(list(range(9)), 1.2),
    "is_member": flag(0.35),
    "is_gift": flag(0.06),
    "is_business": flag(0.2),
    "uses_vpn": flag(0.008),
    "has_phone": flag(0.93),
    "channel": one_of(["app", "web", "partner", "phone"], 1.3),
    "payment": one_of(["wallet", "invoice", "card", "debit", "voucher", "cash"]),
    "carrier": one_of(numbered("carrier", 5), 1.5),
    "state": one_of(numbered("state", 16), 0.8),
    "language": one_of(["de", "en", "tr", "pl", "uk", "ar", "fr", "it"], 3),
    "department": one_of(numbered("department", 40)),
    "handset": one_of(numbered("handset", 400), 1.1),
    "seller": one_of(numbered("seller", 20_000), 1.05),
}
"""With an id, free text, a timestamp and four parts of the calendar, these make 50."""
MISSING = {"age": 0.12, "seller_rating": 0.04, "eta_error_h": 0.3, "handset": 0.2, "volume_l": 0.01, "payment": 0.002}
NUMBERS = ["basket_eur", "weight_kg", "distance_km", "price_gap", "depot_load", "discount_eur", "age", "items"]
CATEGORIES = ["channel", "carrier", "state", "is_member"]
"""The twelve features of the narrower benchmarks."""
_WORDS = np.array(["please", "leave", "with", "neighbour", "ring", "twice", "back", "door", "after", "five", "garage"])


@dataclass(frozen=True)
class Model:
    task: Literal["binary", "multiclass", "regression"]
    arrivals: Literal["steady", "bursty", "office"]
    reference: Literal["dated", "undated", "none"]
    rate: float
    """Rows in an ordinary daytime hour."""
    start: str
    """The first live day. A reference is the four weeks before it."""
    coverage: float = 0.6
    label_delay_hours: float = 30

    @property
    def live(self) -> pd.Timestamp:
        return pd.Timestamp(self.start, tz=ZONE).tz_convert("UTC")


@dataclass(frozen=True)
class Fault:
    name: str
    column: str
    """Where it shows."""
    shift: float = 0
    """In standard deviations of the hidden score; for `score`, in log odds; for `label`, the share made random."""
    ramp_days: float = 0
    damage: Callable[[pd.DataFrame], pd.Series] | None = None
    """The column as it is then logged. The model's outputs stay as they were, so they give nothing away."""


def _every(rows: pd.DataFrame, nth: int) -> np.ndarray:
    return np.arange(len(rows)) % nth == 0


GAPS = Fault("1 in 3 goes missing", "basket_eur", damage=lambda rows: rows.basket_eur.mask(_every(rows, 3)))
NEW_CONCEPT = Fault("1 in 3 outcomes turns random", "label", 1 / 3)
FAULTS = [
    Fault("euros become cents", "basket_eur", damage=lambda rows: rows.basket_eur * 100),
    Fault("a number sticks", "distance_km", damage=lambda rows: rows.distance_km * 0 + 120),
    Fault("a category is renamed", "channel", damage=lambda rows: rows.channel.replace("web", "www")),
    Fault("1 in 5 defaults to zero", "depot_load", damage=lambda rows: rows.depot_load.mask(_every(rows, 5), 0)),
    Fault(
        "grams from one carrier (7% of rows)",
        "weight_kg",
        damage=lambda rows: rows.weight_kg.mask(rows.carrier == "carrier-3", rows.weight_kg * 1000),
    ),
    Fault("a number moves 1 sd", "price_gap", 1),
    Fault("a number moves 0.5 sd", "price_gap", 0.5),
    Fault("a number moves 0.25 sd", "price_gap", 0.25),
    Fault("a flag goes from 35% to 55%", "is_member", 0.5),
    Fault("scores rise by 1 in log odds", "score", 1),
    Fault("a number creeps 1 sd in a week", "distance_km", 1, ramp_days=7),
    GAPS,
    NEW_CONCEPT,
]


@dataclass(frozen=True)
class Traffic:
    reference: pd.DataFrame | None
    predictions: pd.DataFrame
    labels: pd.DataFrame

    def only(self, columns: list[str]) -> "Traffic":
        """With these columns beside the id, the timestamp and the label."""
        kept = ["id", "timestamp", "label", *columns]
        reference = None if self.reference is None else self.reference.filter(kept)
        return Traffic(reference, self.predictions.filter(kept), self.labels)


def generate(model: Model, days: int, seed: int, fault: Fault | None = None, onset: pd.Timedelta = 0 * DAY) -> Traffic:
    """`days` of live traffic. A fault begins `onset` into them, and lasts."""
    random, end = np.random.default_rng(seed), model.live + days * DAY
    hours = _calendar(model.live - 28 * DAY, end)
    volume, burst = _volume(model, hours, random)
    at = np.repeat(np.arange(len(hours)), volume)
    offsets = np.sort(at + random.random(len(at))) * 3600e3
    times = hours.index[0] + pd.to_timedelta(offsets.astype(np.int64), "ms")
    scores = _scores(hours, burst, at, random)

    dose = np.zeros(len(at))
    if fault:
        dose = np.clip(
            np.asarray((times - model.live - onset) / max(fault.ramp_days * DAY, pd.Timedelta(1, "ms"))), 0, 1
        )
    shifts = {fault.column: fault.shift * dose} if fault else {}
    for name in shifts.keys() & FEATURES.keys():
        scores[:, list(FEATURES).index(name)] += shifts[name]
    outputs, truth = _outputs(model, scores, shifts, _wander(random, hours.day.max() + 1, 1)[hours.day][at, 0], random)
    ids = {"id": np.char.add("p", np.arange(len(at)).astype(str)), "timestamp": times}
    rows = pd.DataFrame(ids | outputs | _features(scores, times, hours, at, random))
    if fault and fault.damage:
        rows[fault.column] = rows[fault.column].mask(dose > 0, fault.damage(rows))

    known = _known(model, times, truth, random)
    labelled, live = (random.random(len(at)) < model.coverage) & (known < end), times >= model.live
    reference = rows.assign(label=pd.Series(truth, dtype=object).where(labelled).convert_dtypes())[~live]
    if model.reference == "undated":
        reference = reference.drop(columns="timestamp").sample(frac=0.5, random_state=seed)
    labels = pd.DataFrame({"id": rows.id, "label": truth, "timestamp": known})[labelled & live]
    return Traffic(None if model.reference == "none" else reference, rows[live], labels)


def _calendar(start: pd.Timestamp, end: pd.Timestamp) -> pd.DataFrame:
    index = pd.date_range(start, end, freq="h", inclusive="left")
    local, closed = index.tz_convert(ZONE), holidays.country_holidays(COUNTRY)
    off = (local.weekday >= 5) | np.array([date in closed for date in local.date])
    parts = {"hour": local.hour, "weekday": local.weekday, "off": off, "day": pd.factorize(local.date)[0]}
    return pd.DataFrame({name: np.asarray(values) for name, values in parts.items()}, index)


def _wander(random: np.random.Generator, steps: int, width: int, memory: float = 0.7) -> np.ndarray:
    """Autoregressive, with unit variance and heavy-tailed steps."""
    shocks = random.standard_t(5, (steps + 50, width)) * np.sqrt(0.6 * (1 - memory**2))
    return lfilter([1], [1, -memory], shocks, axis=0)[50:]


def _volume(model: Model, hours: pd.DataFrame, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each hour's rows, and the share of them that a burst brought."""
    hour, off, day = (hours[name].to_numpy() for name in ("hour", "off", "day"))
    if model.arrivals == "office":
        shape = np.interp(hour, [6, 7, 9, 11, 12, 14, 16, 18, 19], [0, 0.2, 1.2, 1.2, 0.6, 1.1, 0.9, 0.1, 0]) * ~off
        shape *= np.where(hours.weekday == 0, 1.25, np.where((hours.weekday == 4) & (hour >= 14), 0.4, 1))
    else:
        shape = np.interp(hour - 1.5 * off, [0, 3, 6, 9, 17, 20, 23], [0.3, 0.07, 0.2, 1, 1, 1.4, 0.5])
        shape *= np.where(off, 0.75, 1)
    noise = 0.07 * _wander(random, day.max() + 1, 1)[day, 0] + 0.06 * _wander(random, len(day), 1)[:, 0]
    usual, extra = model.rate * shape * np.exp(noise + 0.001 * day), np.zeros(len(day))
    if model.arrivals == "bursty":  # Mailings and partners' batches: three a week, each fading over a few hours.
        usual *= random.gamma(6, 1 / 6, len(day))
        starts = (random.random(len(day)) < 3 / 168) * random.lognormal(0.7, 0.6, len(day))
        extra = model.rate * lfilter([1], [1, -0.45], starts)
    return random.poisson(usual + extra), extra / np.maximum(usual + extra, 1e-9)


def _scores(hours: pd.DataFrame, burst: np.ndarray, at: np.ndarray, random: np.random.Generator) -> np.ndarray:
    width, day = len(FEATURES), hours.day.to_numpy()

    def some(share: float, most: float) -> np.ndarray:
        return (random.random(width) < share) * random.uniform(-most, most, width)

    daily, weekend, campaign = some(0.5, 0.5), some(0.4, 0.4), some(0.3, 0.4)
    phase, excess_sd = random.uniform(0, 24, width), random.lognormal(np.log(0.04), 0.6, width)
    loadings = random.normal(0, 0.27, (4, width))
    level = daily * np.cos((hours.hour.to_numpy()[:, None] - phase) * np.pi / 12) + np.outer(hours.off, weekend)
    level += excess_sd * (_wander(random, day.max() + 1, width)[day] + 0.5 * _wander(random, len(day), width))
    level += 0.05 * _wander(random, day.max() + 1, 4)[day] @ loadings + np.outer(burst, campaign)
    own = random.standard_normal((len(at), width)) + random.standard_normal((len(at), 4)) @ loadings
    own /= np.sqrt(1 + (loadings**2).sum(axis=0))
    # One row in seven is the previous customer again, with every other feature unchanged.
    first = np.maximum.accumulate(np.arange(len(at)) * (random.random(len(at)) > 1 / 7))
    scores = own + level[at]
    scores[:, ::2] = scores[first, ::2]
    return scores


def _features(
    scores: np.ndarray, times: pd.DatetimeIndex, hours: pd.DataFrame, at: np.ndarray, random: np.random.Generator
) -> dict[str, object]:
    size, day = len(at), hours.day.to_numpy()
    columns = {name: pd.Series(made(scores[:, place])) for place, (name, made) in enumerate(FEATURES.items())}
    for name, share in MISSING.items():
        today = share * np.exp(0.15 * _wander(random, day.max() + 1, 1)[day, 0])
        columns[name] = columns[name].mask(random.random(size) < today[at])
    notes = [" ".join(words) for words in random.choice(_WORDS, (size, 6)).tolist()]
    hour = hours.hour.to_numpy()[at]
    return columns | {
        "order_number": 7_000_000 + np.cumsum(random.integers(1, 9, size)),
        "note": pd.Series(notes).mask(random.random(size) < 0.4),
        "ordered_at": np.datetime_as_string(times.tz_localize(None).to_numpy() - np.timedelta64(90, "s"), "s"),
        "hour": hour,
        "hour_sine": np.sin(hour * np.pi / 12).round(4),
        "weekday": hours.weekday.to_numpy()[at],
        "is_day_off": hours.off.to_numpy()[at],
    }


def _outputs(
    model: Model, scores: np.ndarray, shifts: dict[str, np.ndarray], unseen: np.ndarray, random: np.random.Generator
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """What a slightly miscalibrated model says, and the truth, which also follows something that it cannot see."""
    size, width = scores.shape
    weights = np.random.default_rng(0).laplace(0, 1, (width, len(QUEUES)))
    signal = scores @ (weights / np.linalg.norm(weights, axis=0))
    said = signal + 0.25 * random.standard_normal(signal.shape)
    scrambled = random.random(size) < shifts.get("label", 0)
    real = np.where(scrambled[:, None], random.standard_normal(signal.shape), signal)
    real[:, 0] += 0.04 * unseen
    lift = shifts.get("score", 0)
    if model.task == "binary":
        score = expit(2.1 * said[:, 0] - 2.8 + lift).round(5)
        truth = random.random(size) < expit(2 * real[:, 0] - 2.6)
        return {"prediction": (score >= 0.5).astype(int), "score": score}, truth.astype(int)
    if model.task == "regression":
        truth = np.exp(3.4 + 0.45 * real[:, 0] + 0.15 * random.standard_t(6, size))
        return {"prediction": np.exp(3.4 + 0.42 * (said[:, 0] + lift)).round(2)}, truth.round(1)
    prior, names = -0.75 * np.arange(len(QUEUES)), np.array(QUEUES, object)
    proba = softmax(3.2 * said + prior + np.outer(lift, names == "late"), axis=1).round(5)
    truth = names[(3 * real + prior + random.gumbel(size=real.shape)).argmax(axis=1)]
    columns = {f"proba.{name}": proba[:, place] for place, name in enumerate(QUEUES)}
    return {"prediction": names[proba.argmax(axis=1)]} | columns, truth


def _known(model: Model, times: pd.DatetimeIndex, truth: np.ndarray, random: np.random.Generator) -> pd.DatetimeIndex:
    """Bad news is slower: fraud takes twice as long to be confirmed, and a delivery is timed only when it ends."""
    delay = model.label_delay_hours * random.lognormal(0, 0.7, len(times))
    if model.task == "binary":
        delay *= 1 + truth
    elif model.task == "regression":
        delay = delay / 4 + truth
    known = times + pd.to_timedelta((delay * 3600).astype(np.int64), "s")
    return known.ceil("D") if model.arrivals == "office" else known  # Back offices export their labels nightly.
