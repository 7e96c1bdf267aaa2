"""PromQL for one installation, whatever its number of replicas."""


def select(metric: str, *matchers: str) -> str:
    """
    >>> select("kpi_value", 'kpi="orders"')
    'driftline_kpi_value{job="$job", kpi="orders"}'
    """
    return "driftline_" + metric + "{" + ", ".join(('job="$job"', *matchers)) + "}"


def stored(metric: str, *matchers: str, by: str = "") -> str:
    """What comes from the shared state is the same on every replica, so it is never added up."""
    return _over("max", by, select(metric, *matchers))


def per_second(metric: str, *matchers: str, by: str = "") -> str:
    """Each replica counts only its own work, so counters are added up."""
    return _over("sum", by, f"rate({select(metric, *matchers)}[$__rate_interval])")


def count(metric: str, *matchers: str, of: str, by: str = "") -> str:
    """How many different values the labels `of` take."""
    return _over("count", by, stored(metric, *matchers, by=f"{by}, {of}" if by else of))


def or_zero(query: str) -> str:
    """Only while Driftline answers: an outage must not read as "no alerts"."""
    return f"({query}) or 0 * {stored('build_info')}"


def _over(operator: str, by: str, query: str) -> str:
    return f"{operator} by ({by}) ({query})" if by else f"{operator}({query})"
