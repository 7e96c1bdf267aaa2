"""The checks that compare a model's pooled windows with its reference.

To add one, write a module that chooses signals and puts a breach into words, and list it here.
"""

from driftline_detectors.checks import (
    class_fusion,
    class_imbalance,
    data_quality,
    feature_drift,
    performance,
    prediction_bias,
)

POOLED_CHECKS = {
    "class_imbalance": class_imbalance.CHECK,
    "class_fusion": class_fusion.CHECK,
    "prediction_bias": prediction_bias.CHECK,
    "performance": performance.CHECK,
    "feature_drift": feature_drift.CHECK,
    "data_quality": data_quality.CHECK,
}
