"""An invented health insurer. Its models and their inputs are real; everything else about its applicants is simulated.

A release of its mobile app starts to send one input ten times too large. Those applicants look ill, are quoted the
dear plan, and do not buy it. Apart from that, the scanner of its claim forms meets a digit that it was never taught,
and some days ago an input of its forecast went missing for a few hours.
"""

from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from driftline.demo.models import HELD_OUT_DIGIT, Trained, digit_model, health_models

PRICING, FORECAST, READER = "plan-pricing", "visit-forecast", "form-reader"
_LABEL_DELAY = timedelta(minutes=20)
_LABELLED_IN_TEN = 7
_GAP = timedelta(hours=5)


class Insurer:
    def __init__(self, now: datetime, seed: int = 0) -> None:
        hour = now.replace(minute=0, second=0, microsecond=0)
        self.deployed_at = hour - timedelta(hours=8)
        self.new_digit_at = hour - timedelta(hours=20)
        self.shadow_from = hour - timedelta(days=10)
        self.gap_at = hour - timedelta(days=4, hours=3)
        self._random = np.random.default_rng(seed)
        self._pricing, self._forecast, self._next_forecast = health_models()
        self._reader = digit_model()
        self._issued = 0

    def deploy(self) -> dict[str, str]:
        when = self.deployed_at.isoformat()
        return {"timestamp": when, "kind": "deploy", "model": PRICING, "text": "Mobile app 4.2 released (simulated)"}

    def traffic(self, start: datetime, end: datetime) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
        """Each model's predictions in this span, with the `label` that each will get; and the sales."""
        quotes = self._quotes(self._times(start, end, per_hour=240))
        rows = {
            PRICING: quotes,
            FORECAST: self._forecasts(self._times(start, end, per_hour=60)),
            READER: self._readings(self._times(start, end, per_hour=80)),
        }
        return rows, self._sales(quotes)

    def _times(self, start: datetime, end: datetime, per_hour: float) -> pd.DatetimeIndex:
        """Busiest in the afternoon, and quieter at weekends."""
        span, peak = (end - start).total_seconds(), 1.4
        offsets = np.sort(self._random.uniform(0, span, self._random.poisson(peak * per_hour * span / 3600)))
        times = (pd.Timestamp(start) + pd.to_timedelta(offsets, unit="s")).as_unit("us")
        daily = 1 + 0.4 * np.cos((times.hour + times.minute / 60 - 15) * np.pi / 12)
        return times[self._random.uniform(0, peak, len(times)) < daily * np.where(times.day_of_week < 5, 1, 0.8)]

    def _quotes(self, times: pd.DatetimeIndex) -> pd.DataFrame:
        inputs, truth = self._draw(self._pricing, len(times))
        channel = self._random.choice(["app", "web", "broker"], len(times), p=[0.65, 0.25, 0.1])
        inputs.loc[(channel == "app") & (times >= self.deployed_at), "chronic_conditions"] *= 10
        score = _scored(self._pricing.estimator.predict_proba, inputs)[:, 1]
        sex = self._random.choice(["female", "male"], len(times))
        rows = inputs.assign(channel=channel, sex=sex, score=score, prediction=(score >= 0.5).astype(int))
        return self._logged(rows, times, truth.astype(int))

    def _forecasts(self, times: pd.DatetimeIndex) -> pd.DataFrame:
        inputs, truth = self._draw(self._forecast, len(times))
        rows = self._logged(inputs, times, truth)
        rows.loc[(times >= self.gap_at) & (times < self.gap_at + _GAP), "poor_health"] = np.nan
        inputs = rows[inputs.columns].fillna(0)
        live = rows.assign(version="v1", prediction=_scored(self._forecast.estimator.predict, inputs))
        shadow = rows.assign(version="v2", prediction=_scored(self._next_forecast.estimator.predict, inputs))
        mirrored = (times >= self.shadow_from) & (self._random.random(len(times)) < 0.1)
        return pd.concat([live, shadow[mirrored]], ignore_index=True)

    def _readings(self, times: pd.DatetimeIndex) -> pd.DataFrame:
        reader = self._reader
        taught = self._random.choice(np.flatnonzero(reader.truth != HELD_OUT_DIGIT), len(times))
        chosen = np.where(times < self.new_digit_at, taught, self._random.integers(len(reader.truth), size=len(times)))
        pixels, classes = reader.inputs.iloc[chosen], reader.estimator.classes_
        proba = _scored(reader.estimator.predict_proba, pixels)
        rows = pd.DataFrame(proba, columns=[f"proba.{digit}" for digit in classes])
        rows = rows.assign(prediction=classes[proba.argmax(axis=1)], ink=pixels.mean(axis=1).to_numpy())
        return self._logged(rows, times, reader.truth.to_numpy()[chosen])

    def _sales(self, quotes: pd.DataFrame) -> pd.DataFrame:
        dear = quotes["prediction"].to_numpy() == 1
        bought = self._random.random(len(quotes)) < np.where(dear, 0.03, 0.9)
        return quotes[["id", "timestamp"]].assign(name="revenue", value=np.where(dear, 160.0, 100.0))[bought]

    def _draw(self, model: Trained, count: int) -> tuple[pd.DataFrame, NDArray[Any]]:
        chosen = self._random.integers(len(model.truth), size=count)
        return model.inputs.iloc[chosen].reset_index(drop=True), model.truth.to_numpy()[chosen]

    def _logged(self, rows: pd.DataFrame, times: pd.DatetimeIndex, truth: NDArray[Any]) -> pd.DataFrame:
        self._issued += len(rows)
        ids = pd.array([f"sim-{number}" for number in range(self._issued - len(rows), self._issued)], "str")
        return rows.assign(id=ids, timestamp=times, label=truth)


def labels_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Far sooner than an insurer would have them, so that the demo can show what labels reveal.

    Some rows never get one, which leaves work for the review queue.
    """
    rows = rows[rows["timestamp"].dt.microsecond % 10 < _LABELLED_IN_TEN]
    return rows[["id", "label"]].assign(timestamp=rows["timestamp"] + _LABEL_DELAY)


def _scored(predict: Any, inputs: pd.DataFrame) -> Any:
    """scikit-learn refuses a table without rows, and a few seconds of traffic often have none."""
    return predict(inputs if len(inputs) else inputs.reindex([0], fill_value=0))[: len(inputs)]
