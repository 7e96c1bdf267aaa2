"""Turns findings, window by window, into episodes: one for each time that something went wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from driftline.domain.times import SECOND
from driftline_detectors.finding import Finding, Labels
from driftline_detectors.wording import counted


class Key(NamedTuple):
    """What an alert is about, within its model or KPI. Only one fires at a time for each."""

    check: str
    subject: str | None
    labels: Labels = ()


MAX_SUBJECTS = 10
THE_REST = "(others)"


@dataclass(frozen=True)
class Episode:
    check: str
    subject: str | None
    started_at: int
    fired_at: int
    finding: Finding
    resolved_at: int | None = None
    ending: Finding | None = None
    updated_at: int | None = None
    """When there was last new evidence of the fault."""
    explained_until: int | None = None
    causes: list[dict[str, Any]] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    impact: tuple[float, str] | None = None
    """For a KPI, how far from expected it has been in all, as a number and in words."""
    labels: Labels = ()

    @property
    def key(self) -> Key:
        return Key(self.check, self.subject, self.labels)


@dataclass
class Episodes:
    open: dict[Key, Episode] = field(default_factory=dict)
    closed: list[Episode] = field(default_factory=list)

    def observe(self, time: int, key: Key, finding: Finding) -> None:
        """`unknown` changes nothing."""
        episode = self.open.get(key)
        if finding.status == "breach" and episode:
            if finding != episode.finding:
                self.open[key] = replace(episode, finding=finding, updated_at=time)
        elif finding.status == "breach":
            started = time if finding.since is None else min(time, round(finding.since * SECOND))
            self.open[key] = Episode(key.check, key.subject, started, time, finding, labels=key.labels)
        elif finding.status == "ok" and episode:
            self.closed.append(replace(self.open.pop(key), resolved_at=max(time, episode.fired_at), ending=finding))

    def match(self, time: int, breaches: Mapping[Key, Finding], endings: Mapping[Key, Finding]) -> None:
        """Opens an episode for each breach, and closes the open ones that have none."""
        kept: dict[Key, Finding] = {}
        for check in dict.fromkeys(key.check for key in breaches):
            keys = sorted((key for key in breaches if key.check == check), key=lambda key: key not in self.open)
            # Those counted among the rest stay there while it lasts: a freed place must not page about an old fault.
            room = sum(key in self.open for key in keys) if Key(check, THE_REST) in self.open else MAX_SUBJECTS
            kept |= {key: breaches[key] for key in keys[:room]}
            if rest := keys[room:]:
                kept[Key(check, THE_REST)] = _counting({key: breaches[key] for key in rest})
        for key in [key for key in self.open if key not in kept]:
            self.observe(time, key, endings.get(key, Finding("ok", "back within its usual range")))
        for key, finding in kept.items():
            self.observe(time, key, finding)


def _name(key: Key) -> str:
    subject = str(key.subject)
    return " of ".join([subject, *(value for _, value in key.labels if value not in subject)])


def _counting(rest: Mapping[Key, Finding]) -> Finding:
    names = ", ".join(_name(key)[:80] for key in list(rest)[:5]) + (" and others" if len(rest) > 5 else "")
    since = min((finding.since for finding in rest.values() if finding.since is not None), default=None)
    summary = f"{counted(len(rest), 'more subject')} also breached: {names}"
    return Finding("breach", summary, len(rest), None, since, critical=any(each.critical for each in rest.values()))
