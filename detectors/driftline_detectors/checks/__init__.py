"""The checks, one module each. Importing a module here registers its check.

`base` has the protocol, `batch` what a check is given, `state` what it keeps, and `signal_check` the base class of
those that compare shares and means with the reference.
"""

from driftline_detectors.checks import (  # noqa: F401
    class_fusion,
    class_imbalance,
    data_quality,
    estimated_performance,
    fairness,
    feature_drift,
    limit,
    model_change,
    no_data,
    novel_class,
    performance,
    prediction_bias,
    seasonal_anomaly,
)
from driftline_detectors.checks.base import CHECKS, About, Check, ranked_checks

__all__ = ["CHECKS", "About", "Check", "ranked_checks"]
