"""Where each source stood at its last evaluation. It is stored, so that reporting it costs no evaluation."""

from dataclasses import dataclass, field
from typing import Literal

from driftline.engine.progress import Stored
from driftline_detectors.auxiliary.diagnosis import Errors
from driftline_detectors.auxiliary.estimates import Trust
from driftline_detectors.finding import Status
from driftline_detectors.labels.problems import LabelProblem, UsualLabels
from driftline_detectors.versions import Verdict


@dataclass(frozen=True)
class CheckStatus:
    status: Status
    reason: str


@dataclass(frozen=True)
class ReferenceStatus:
    version: str | None
    """None for the reference of every version that has none of its own."""
    kind: Literal["uploaded", "range", "learned", "learning"]
    rows: int
    start: int | None = None
    end: int | None = None


@dataclass(frozen=True)
class VersionVerdict:
    baseline: str
    candidate: str
    verdict: Verdict
    reason: str
    inputs: str = field(default="", compare=False)
    """A digest of all that it depends on, apart from the rows."""
    upto: int = field(default=0, compare=False)
    rows: int = field(default=0, compare=False)
    """The number of the newest row when it was reached, and how many predictions it is about."""


@dataclass(frozen=True)
class SourceStatus(Stored):
    checks: dict[str, CheckStatus] = field(default_factory=dict)
    evaluated_at: int | None = None
    judged_until: int | None = None
    """The end of the last window evaluated."""
    progress: float | None = None
    """While it catches up, the share of its history that has been evaluated."""
    grace: int = 0
    live: bool = False
    """Whether rows have been arriving as they happen, so that their stopping would be an outage."""
    latest: dict[str, list[float | None]] = field(default_factory=dict)
    """Each series' newest value, and then its band if it has one, by `name` or `name/subject`."""
    task: str | None = None
    positive_class: str | None = None
    classes: list[str] = field(default_factory=list)
    features: dict[str, str] = field(default_factory=dict)
    references: list[ReferenceStatus] = field(default_factory=list)
    labels_mature_after: int | None = None
    usual_labels: UsualLabels = field(default_factory=UsualLabels)
    label_problem: LabelProblem | None = None
    """Why its labels cannot measure quality."""
    versions: VersionVerdict | None = None
    """How the newest version compares, while more than one has served lately."""
    estimate: Trust | None = None
    errors: Errors | None = None
    surrogate: str | None = None
    """Its key in the artifact store."""
    error: str | None = None
    """Why the last evaluation, or one of its checks, failed."""
    failures: int = 0
