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
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from statsmodels.datasets import randhie

PRICING, FORECAST, READER = "plan-pricing", "visit-forecast", "form-reader"
HELD_OUT_DIGIT = 7
_FREQUENT_VISITS = 4
_LABEL_DELAY = timedelta(minutes=20)
_LABELLED_IN_TEN = 7
_GAP = timedelta(hours=5)
_RAND_COLUMNS = {
    "disea": "chronic_conditions",
    "physlm": "physical_limitation",
    "lncoins": "log_coinsurance",
    "idp": "individual_deductible",
    "hlthf": "fair_health",
    "hlthp": "poor_health",
}


class Insurer:
    def __init__(self, now: datetime, seed: int = 0) -> None:
        hour = now.replace(minute=0, second=0, microsecond=0)
        self.deployed_at = hour - timedelta(hours=8)
        self.new_digit_at = hour - timedelta(hours=20)
        self.shadow_from = hour - timedelta(days=10)
        self.gap_at = hour - timedelta(days=4, hours=3)
        self._random = np.random.default_rng(seed)
        self._issued = 0

        # The data ships with our dependencies. Traffic is drawn from the rows that the models have never seen.
        data = randhie.load_pandas().data  # the RAND Health Insurance Experiment
        people, visits = data[list(_RAND_COLUMNS)].rename(columns=_RAND_COLUMNS), data["mdvis"]
        seen, self._people, visits, self._visits = train_test_split(people, visits, test_size=0.5, random_state=0)
        self._pricing = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        self._pricing.fit(seen, visits >= _FREQUENT_VISITS)
        self._forecast = LinearRegression().fit(seen, visits)
        self._next_forecast = DecisionTreeRegressor(max_depth=5, random_state=0).fit(seen, visits)

        pixels, digits = load_digits(return_X_y=True, as_frame=True)
        seen, self._pixels, digits, self._digits = train_test_split(pixels / 16, digits, test_size=0.6, random_state=0)
        taught = digits != HELD_OUT_DIGIT
        self._reader = LogisticRegression(C=10, max_iter=500).fit(seen[taught], digits[taught])

    def deploy(self) -> dict[str, str]:
        when = self.deployed_at.isoformat()
        return {"timestamp": when, "kind": "deploy", "model": PRICING, "text": "Mobile app 4.2 released (simulated)"}

    def traffic(self, start: datetime, end: datetime) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
        """Each model's predictions in this span, with the `label` that each will get; and the sales."""
        quotes = self._quotes(self._times(start, end, per_hour=240))
        forecasts = self._forecasts(self._times(start, end, per_hour=60))
        readings = self._readings(self._times(start, end, per_hour=80))
        return {PRICING: quotes, FORECAST: forecasts, READER: readings}, self._sales(quotes)

    def _times(self, start: datetime, end: datetime, per_hour: float) -> pd.DatetimeIndex:
        """Busiest in the afternoon, and quieter at weekends."""
        span, peak = (end - start).total_seconds(), 1.4
        offsets = np.sort(self._random.uniform(0, span, self._random.poisson(peak * per_hour * span / 3600)))
        times = (pd.Timestamp(start) + pd.to_timedelta(offsets, unit="s")).as_unit("us")
        daily = 1 + 0.4 * np.cos((times.hour + times.minute / 60 - 15) * np.pi / 12)
        return times[self._random.uniform(0, peak, len(times)) < daily * np.where(times.day_of_week < 5, 1, 0.8)]

    def _quotes(self, times: pd.DatetimeIndex) -> pd.DataFrame:
        inputs, visits = self._applicants(len(times))
        channel = self._random.choice(["app", "web", "broker"], len(times), p=[0.65, 0.25, 0.1])
        inputs.loc[(channel == "app") & (times >= self.deployed_at), "chronic_conditions"] *= 10
        score = _scored(self._pricing.predict_proba, inputs)[:, 1]
        sex = self._random.choice(["female", "male"], len(times))
        rows = inputs.assign(channel=channel, sex=sex, score=score, prediction=(score >= 0.5).astype(int))
        return self._logged(rows, times, (visits >= _FREQUENT_VISITS).astype(int))

    def _forecasts(self, times: pd.DatetimeIndex) -> pd.DataFrame:
        inputs, visits = self._applicants(len(times))
        rows = self._logged(inputs, times, visits)
        rows.loc[(times >= self.gap_at) & (times < self.gap_at + _GAP), "poor_health"] = np.nan
        inputs = rows[inputs.columns].fillna(0)
        live = rows.assign(version="v1", prediction=_scored(self._forecast.predict, inputs))
        shadow = rows.assign(version="v2", prediction=_scored(self._next_forecast.predict, inputs))
        mirrored = (times >= self.shadow_from) & (self._random.random(len(times)) < 0.1)
        return pd.concat([live, shadow[mirrored]], ignore_index=True)

    def _readings(self, times: pd.DatetimeIndex) -> pd.DataFrame:
        digits = self._digits.to_numpy()
        taught = self._random.choice(np.flatnonzero(digits != HELD_OUT_DIGIT), len(times))
        chosen = np.where(times < self.new_digit_at, taught, self._random.integers(len(digits), size=len(times)))
        pixels, classes = self._pixels.iloc[chosen], self._reader.classes_
        proba = _scored(self._reader.predict_proba, pixels)
        rows = pd.DataFrame(proba, columns=[f"proba.{digit}" for digit in classes])
        rows = rows.assign(prediction=classes[proba.argmax(axis=1)], ink=pixels.mean(axis=1).to_numpy())
        return self._logged(rows, times, digits[chosen])

    def _sales(self, quotes: pd.DataFrame) -> pd.DataFrame:
        dear = quotes["prediction"].to_numpy() == 1
        bought = self._random.random(len(quotes)) < np.where(dear, 0.03, 0.9)
        return quotes[["id", "timestamp"]].assign(name="revenue", value=np.where(dear, 160.0, 100.0))[bought]

    def _applicants(self, count: int) -> tuple[pd.DataFrame, NDArray[Any]]:
        chosen = self._random.integers(len(self._people), size=count)
        return self._people.iloc[chosen].reset_index(drop=True), self._visits.to_numpy()[chosen]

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
