import subprocess
import sys

TRAINS_BOTH = """
import sys
import numpy as np
from driftline_detectors.auxiliary.trees import Trees

print("xgboost" in sys.modules)
inputs = np.arange(100, dtype=np.float32)[:, None]
labels = 1 * (inputs[:, 0] >= 50)
print(Trees.grown(inputs, [], labels, None, 20).predict(inputs[[0, 99]]).round().astype(int))

from xgboost import XGBClassifier

print(XGBClassifier(n_estimators=5, n_jobs=1).fit(inputs, labels).score(inputs, labels))
"""


def test_a_program_that_uses_the_detectors_can_still_use_xgboosts_own_classifier():
    """In a process of its own, because other tests have imported scikit-learn already."""
    done = subprocess.run([sys.executable, "-c", TRAINS_BOTH], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["False", "[0 1]", "1.0"]
