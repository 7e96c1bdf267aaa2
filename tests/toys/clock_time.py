"""A kind of model from outside the project. It predicts a time of day, such as `23:58`, and errs in minutes."""

import re

import numpy as np

from driftline_detectors.summaries import moments
from driftline_detectors.tasks import Task

MINUTES = 24 * 60


def minute_of(text):
    found = re.fullmatch(r"(\d\d):(\d\d)", text)
    return 60 * int(found[1]) + int(found[2]) if found else np.nan


class ClockTime(Task):
    name, title, output_kind, output_name = "clock_time", "Time of day", "numbers", "prediction"

    def recognises(self, observed):
        return bool(observed.counts) and not np.isnan([minute_of(text) for text in observed.counts]).any()

    def read(self, values, rename):
        return np.array([*map(minute_of, values.names), np.nan])[values.codes]

    def errors(self, rows):
        return np.abs(self._early_or_late(rows))

    def output_sums(self, rows, groups, schema):
        return moments("prediction", rows.prediction, groups)

    def label_sums(self, rows, groups, target, schema):
        sums = moments("error", self._early_or_late(rows), groups) | moments("miss", self.errors(rows), groups)
        return sums | moments("outcome", rows.label, groups)

    def _early_or_late(self, rows):
        """23:58 is four minutes from 00:02."""
        return (rows.prediction - rows.label + MINUTES / 2) % MINUTES - MINUTES / 2
