"""What a walk has to report: the episodes that become alerts, and its source's status."""

from dataclasses import replace
from typing import Any

from driftline.episodes import Episode
from driftline.monitor.status import CheckStatus, SourceStatus
from driftline.monitor.walk import Walk
from driftline.times import FOREVER


def episodes_of(walk: Walk[Any], closed: list[Episode]) -> list[Episode]:
    """Those that a walk which has caught up closed on its way, and all that are open."""
    context, progress = walk.context, walk.context.progress
    still_open = walk.memory.episodes.open
    still_open |= {key: _explained(walk, episode) for key, episode in still_open.items()}
    found = [_with_caveat(walk, e) for e in (*(_explained(walk, e) for e in closed), *still_open.values())]
    if not (standing := progress.standing):
        return found
    standing = replace(standing, episodes=[e for e in standing.episodes if walk.settings.check(e.check).enabled])
    if context.events.count(context.source, (standing.last_row + 1, progress.position), context.upto):
        progress.standing = None
        return standing.handed_over(found, progress.judged_until)
    progress.standing = standing
    return standing.instead_of(found)


def status_of(walk: Walk[Any], before: SourceStatus) -> SourceStatus:
    context, progress = walk.context, walk.context.progress
    failures, failed_now = context.failures, set(context.failures)
    failures |= progress.retry.failures if progress.retry else {}
    known = set(failures)
    status = walk.status()
    standing = progress.standing.episodes if progress.standing else []
    status = replace(
        status,
        checks=status.checks | {episode.check: CheckStatus("breach", episode.finding.summary) for episode in standing},
        latest=walk.newest_figures(before.latest),
        error="; ".join(f"{check} {reason}" for check, reason in failures.items()) or None,
        failures=before.failures + bool(failed_now or failures.keys() - known),
    )
    return stamped(walk, status)


def stamped(walk: Walk[Any], status: SourceStatus) -> SourceStatus:
    """With the times of this evaluation."""
    progress = walk.context.progress
    return replace(
        status,
        evaluated_at=walk.context.now,
        judged_until=progress.judged_until if progress.judged_until > -FOREVER else None,
        grace=walk.grace(),
        live=progress.arrivals.live_since is not None,
    )


def _explained(walk: Walk[Any], episode: Episode) -> Episode:
    """An alert goes out with or without its causes."""
    with walk.context.guard("causes"):
        return walk.explain(episode, walk.context.progress.judged_until)
    return episode


def _with_caveat(walk: Walk[Any], episode: Episode) -> Episode:
    if not (caveat := walk.caveat(episode)):
        return episode
    return replace(episode, finding=replace(episode.finding, summary=f"{episode.finding.summary}; {caveat}"))
