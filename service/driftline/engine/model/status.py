"""What a model's status says besides how its checks stand."""

from driftline.domain.times import SECOND
from driftline.engine.model.auxiliary import AuxiliaryModels
from driftline.engine.model.segment import label_problem_of, whole
from driftline.engine.state import ModelState
from driftline.engine.status import SourceStatus
from driftline_detectors.auxiliary.estimates import errors_of
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.auxiliary.surrogate import Surrogate


def model_status(model: ModelState, auxiliary: AuxiliaryModels) -> SourceStatus:
    segment, target = model.serving, auxiliary.options.target
    estimator, surrogate = auxiliary.fit_of(segment, Estimator), segment.auxiliary.get(Surrogate.__name__)
    return SourceStatus(
        task=target.task,
        positive_class=target.positive,
        classes=segment.schema.classes or segment.recent.named("predicted"),
        features={
            name: spec.kind for name, spec in segment.schema.specs.items() if name not in ("score", "prediction")
        },
        references=[each.reference for each in whole(model.segments)],
        labels_mature_after=None if model.mature_after is None else round(model.mature_after * SECOND),
        usual_labels=segment.labelled.usual,
        label_problem=label_problem_of(model.segments),
        estimate=segment.trust,
        errors=errors_of(segment.recent, estimator, segment.calibration) if estimator else None,
        surrogate=surrogate.key if surrogate else None,
    )
