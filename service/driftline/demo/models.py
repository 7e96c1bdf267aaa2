"""Three models, trained on data that ships with our dependencies, each with rows that it has never seen."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.datasets import load_digits
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from statsmodels.datasets import randhie

HELD_OUT_DIGIT = 7
_FREQUENT_VISITS = 4
_RAND_COLUMNS = {
    "disea": "chronic_conditions",
    "physlm": "physical_limitation",
    "lncoins": "log_coinsurance",
    "idp": "individual_deductible",
    "hlthf": "fair_health",
    "hlthp": "poor_health",
}


@dataclass(frozen=True)
class Trained:
    estimator: Any
    inputs: pd.DataFrame
    truth: "pd.Series[Any]"


def health_models() -> tuple[Trained, Trained, Trained]:
    """From the RAND Health Insurance Experiment: who sees a doctor often, and two forecasts of yearly visits."""
    data = randhie.load_pandas().data
    inputs, visits = data[list(_RAND_COLUMNS)].rename(columns=_RAND_COLUMNS), data["mdvis"]
    seen, unseen, seen_visits, unseen_visits = train_test_split(inputs, visits, test_size=0.5, random_state=0)
    frequent = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
    return (
        Trained(frequent.fit(seen, seen_visits >= _FREQUENT_VISITS), unseen, unseen_visits >= _FREQUENT_VISITS),
        Trained(LinearRegression().fit(seen, seen_visits), unseen, unseen_visits),
        Trained(DecisionTreeRegressor(max_depth=5, random_state=0).fit(seen, seen_visits), unseen, unseen_visits),
    )


def digit_model() -> Trained:
    """Reads handwritten digits, all but one."""
    pixels, digits = load_digits(return_X_y=True, as_frame=True)
    seen, unseen, seen_digits, unseen_digits = train_test_split(pixels / 16, digits, test_size=0.6, random_state=0)
    known = seen_digits != HELD_OUT_DIGIT
    return Trained(LogisticRegression(C=10, max_iter=500).fit(seen[known], seen_digits[known]), unseen, unseen_digits)
