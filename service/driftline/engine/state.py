"""Everything that the evaluation of a source carries from one window to the next."""

from dataclasses import dataclass, field

from driftline.domain.episodes import Episodes
from driftline.engine.model.state import ModelState
from driftline.engine.scope import Scope
from driftline.engine.series_feed import Activity


@dataclass
class Checkpoint:
    episodes: Episodes = field(default_factory=Episodes)
    acceptances: int = 0
    """How many of the owner's acceptances have been applied."""
    source: Scope = field(default_factory=Scope)
    activity: Activity = field(default_factory=Activity)
    model: ModelState = field(default_factory=ModelState)
    """Empty for a KPI."""

    @property
    def scopes(self) -> list[Scope]:
        return [self.source, *self.model.segments]
