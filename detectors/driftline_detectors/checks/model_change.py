"""The model answers familiar inputs differently than it used to, as its surrogate shows."""

from driftline_detectors.auxiliary.surrogate import FAITHFUL, FEWEST_ROWS, Surrogate
from driftline_detectors.checks.base import CHECKS
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.signal_check import SignalCheck
from driftline_detectors.checks.topic_test import SignalState
from driftline_detectors.finding import Finding
from driftline_detectors.stats.signals import Evidence, Reference, Signal
from driftline_detectors.wording import percent

_MIN_EFFECT = 0.6  # 3% of answers departing from the surrogate's becoming 21%
_DEPARTING = 0.25  # At least this share of them must depart.


@CHECKS.register
class ModelChange(SignalCheck[SignalState]):
    name, title, rank, budget = "model_change", "Model change", 40, 0.02
    plain_headline = "The model behaves differently"
    charts, auxiliary = ("output",), (Surrogate,)

    def auxiliary_signals(self, reference: Reference, model: object) -> list[Signal]:
        return [Signal(("departed",), ("familiar",), _MIN_EFFECT, side=1, beyond=_DEPARTING)]

    def describe(self, seen: Evidence) -> str:
        share = f"{percent(seen.observed)} of familiar inputs get another answer than they used to"
        usual = f"where {percent(seen.expected)} is usual {seen.extent()}"
        return f"the model, or what feeds it, has changed: {share}, {usual}"

    def status(self, state: SignalState, batch: Batch) -> Finding:
        if not isinstance(surrogate := batch.auxiliary.get(Surrogate), Surrogate):
            rows = f"{FEWEST_ROWS} rows with features and outputs that vary"
            return Finding("unknown", f"needs {rows}, in the reference or over a week")
        if surrogate.fidelity < FAITHFUL:
            fidelity = f"its surrogate's fidelity is {surrogate.fidelity:.2f}, and {FAITHFUL} is needed"
            return Finding("unknown", f"the logged features say too little of what the model does: {fidelity}")
        return self.auxiliary_status(state, "the model agrees with its surrogate")
