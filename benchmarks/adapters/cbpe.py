"""NannyML's confidence-based performance estimation, with a chunk per day: `cbpe.py FOLDER`."""

import json
import sys
import warnings
from pathlib import Path

import pandas as pd
from nannyml import CBPE

METRICS = ["accuracy", "f1", "roc_auc"]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    reference, rows = (pd.read_parquet(folder / f"{name}.parquet") for name in ("reference", "predictions"))
    estimator = CBPE(
        METRICS,
        y_pred="prediction",
        y_pred_proba="score",
        y_true="label",
        problem_type="classification_binary",
        timestamp_column_name="timestamp",
        chunk_period="D",
    ).fit(reference)
    found = estimator.estimate(rows).filter(period="analysis").to_df()
    (folder / "cbpe.json").write_text(json.dumps({metric: found[metric, "value"].tolist() for metric in METRICS}))
