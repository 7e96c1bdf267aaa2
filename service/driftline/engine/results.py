"""What an evaluation has to report: the episodes that become alerts, and its source's status."""

from dataclasses import replace

from driftline.domain.episodes import Episode
from driftline.domain.times import FOREVER
from driftline.engine.evaluator import Evaluator
from driftline.engine.status import CheckStatus, SourceStatus


def collect_episodes(evaluator: Evaluator, closed: list[Episode]) -> list[Episode]:
    """Explains the `closed` episodes and the open ones, and gives them with any that outlive their expired rows."""
    context, progress = evaluator.context, evaluator.context.progress
    still_open = evaluator.checkpoint.episodes.open
    still_open |= {key: _explained(evaluator, episode) for key, episode in still_open.items()}
    found = [_with_caveat(evaluator, e) for e in (*(_explained(evaluator, e) for e in closed), *still_open.values())]
    if not (standing := progress.standing):
        return found
    standing = replace(standing, episodes=[e for e in standing.episodes if evaluator.settings.check(e.check).enabled])
    if context.events.count(context.source, (standing.last_row + 1, progress.position), context.upto):
        progress.standing = None
        return standing.handed_over(found, progress.judged_until)
    progress.standing = standing
    return standing.instead_of(found)


def collect_status(evaluator: Evaluator, before: SourceStatus) -> SourceStatus:
    context, progress = evaluator.context, evaluator.context.progress
    failures, failed_now = context.failures, set(context.failures)
    failures |= progress.retry.failures if progress.retry else {}
    known = set(failures)
    status = evaluator.status()
    standing = progress.standing.episodes if progress.standing else []
    status = replace(
        status,
        checks=status.checks | {episode.check: CheckStatus("breach", episode.finding.summary) for episode in standing},
        latest=evaluator.feed.latest_points(evaluator.checkpoint, before.latest),
        error="; ".join(f"{check} {reason}" for check, reason in failures.items()) or None,
        failures=before.failures + bool(failed_now or failures.keys() - known),
    )
    return stamped(evaluator, status)


def stamped(evaluator: Evaluator, status: SourceStatus) -> SourceStatus:
    """With the times of this evaluation."""
    progress = evaluator.context.progress
    return replace(
        status,
        evaluated_at=evaluator.context.now,
        judged_until=progress.judged_until if progress.judged_until > -FOREVER else None,
        grace=evaluator.feed.watermarks.grace(),
        live=progress.arrivals.live_since is not None,
    )


def _explained(evaluator: Evaluator, episode: Episode) -> Episode:
    """An alert goes out with or without its causes."""
    with evaluator.context.guard("causes"):
        return evaluator.feed.explain(evaluator.checkpoint, episode, evaluator.context.progress.judged_until)
    return episode


def _with_caveat(evaluator: Evaluator, episode: Episode) -> Episode:
    if not (caveat := evaluator.feed.series.caveat(episode)):
        return episode
    return replace(episode, finding=replace(episode.finding, summary=f"{episode.finding.summary}; {caveat}"))
