"""The few parts of Grafana's JSON model that the dashboards use."""

from collections.abc import Mapping, Sequence
from itertools import count
from string import ascii_uppercase
from typing import Any

from dashboards.generate.queries import select

Json = dict[str, Any]
Steps = Sequence[tuple[float | None, str]]
"""Colours, each with the value from which it holds."""

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
LOW, HIGH, OBSERVED, ESTIMATED = "Expected low", "Expected high", "Observed", "Estimated"
_COLUMNS = 24
_NOW = {"instant": True, "range": False}


def dashboard(
    name: str,
    title: str,
    rows: Sequence[Sequence[Json]],
    *,
    page: str,
    variables: Sequence[Json] = (),
    marks: Sequence[Json] = (),
    since: str = "2d",
) -> Json:
    """The panels of a row share its width. `page` is the path of Driftline's own page on the same subject."""
    panels, ids, top = [], count(1), 0
    for row in rows:
        width, height = _COLUMNS // len(row), max(panel["gridPos"]["h"] for panel in row)
        for at, panel in enumerate(row):
            panels.append(panel | {"id": next(ids), "gridPos": {"x": at * width, "y": top, "w": width, "h": height}})
        top += height
    installation = [
        {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
        variable("job", "Job", "driftline_build_info", "job"),
        variable("url", "Address", select("build_info"), "url", hide=2),
    ]
    return {
        "uid": f"driftline-{name}",
        "title": f"Driftline / {title}",
        "tags": ["driftline"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": f"now-{since}", "to": "now"},
        "links": [
            {"type": "dashboards", "title": "Driftline", "tags": ["driftline"], "includeVars": True, "keepTime": True},
            {"type": "link", "title": "Open in Driftline", "url": "${url:raw}" + page, "targetBlank": True},
        ],
        "templating": {"list": [*installation, *variables]},
        "annotations": {"list": list(marks)},
        "panels": panels,
    }


def variable(name: str, title: str, selector: str, label: str, **more: Any) -> Json:
    query = {"query": f"label_values({selector}, {label})", "datasource": DATASOURCE}
    return {"name": name, "label": title, "type": "query", **query, "refresh": 2, "sort": 1, **more}


def each(name: str, title: str, selector: str, label: str, **more: Any) -> Json:
    """A variable for `repeated`, which starts with all of its values chosen."""
    everything = {"text": "All", "value": "$__all"}
    return variable(name, title, selector, label, multi=True, includeAll=True, current=everything, **more)


def repeated(panel: Json, name: str, *, across: int) -> Json:
    return panel | {"repeat": name, "repeatDirection": "h", "maxPerRow": across}


def heading(title: str) -> list[Json]:
    return [{"type": "row", "title": title, "collapsed": False, "panels": [], "gridPos": {"h": 1}}]


def stat(title: str, query: str, about: str, *, label: str = "", steps: Steps = (), **field: Any) -> Json:
    """The present value or, with `label`, the text of that label."""
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"]},
        "textMode": "name" if label else "value",
        "colorMode": "value",
        "graphMode": "none",
    }
    target = {"expr": query, **_NOW, "legendFormat": "{{" + label + "}}" if label else title}
    return _panel("stat", title, about, 4, [target], coloured(steps) | field, options)


def chart(title: str, lines: Mapping[str, str], about: str, *, stacked: bool = False, **field: Any) -> Json:
    """`lines` are queries by their legend. Those named LOW and HIGH are drawn as a band."""
    # In steps, because a value stands until the next window is judged.
    custom: Json = {"lineInterpolation": "stepAfter", "lineWidth": 2, "showPoints": "never", "fillOpacity": 0}
    if stacked:
        custom |= {"stacking": {"mode": "normal"}, "lineWidth": 1, "fillOpacity": 50}
    edge = {"color": _fixed("gray"), "custom.lineWidth": 0}
    looks: dict[str, Json] = {
        OBSERVED: {"color": _fixed("blue")},
        ESTIMATED: {"color": _fixed("purple"), "custom.lineStyle": {"fill": "dash", "dash": [10, 10]}},
        LOW: edge,
        HIGH: edge | {"custom.fillBelowTo": LOW, "custom.fillOpacity": 20},
    }
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    targets = [{"expr": query, "legendFormat": legend} for legend, query in lines.items()]
    defaults = {"color": {"mode": "palette-classic"}, "custom": custom} | field
    return _panel("timeseries", title, about, 8, targets, defaults, options, {n: looks[n] for n in lines if n in looks})


def timeline(title: str, query: str, legend: str, about: str, states: Mapping[Any, tuple[str, str]]) -> Json:
    options = {"showValue": "never", "mergeValues": True, "rowHeight": 0.8, "legend": {"showLegend": False}}
    # Not by thresholds, which this panel would show in place of the mapped states.
    defaults = {"color": _fixed("gray"), "mappings": named(states), "custom": {"fillOpacity": 80, "lineWidth": 0}}
    return _panel("state-timeline", title, about, 9, [{"expr": query, "legendFormat": legend}], defaults, options)


def table(
    title: str, about: str, labels: Mapping[str, Json], values: Sequence[Json], *, sort_by: int = 1, height: int = 8
) -> Json:
    """Joins the `values`, each a `column` with a `query`, on their labels. Sorts by the first `sort_by` of them."""
    targets = [{"expr": value["query"], **_NOW, "format": "table"} for value in values]
    names = [f"Value #{letter}" for letter in ascii_uppercase[: len(values)]] if len(values) > 1 else ["Value"]
    looks = [{key: look for key, look in value.items() if key != "query"} for value in values]
    columns = {**labels, **dict(zip(names, looks, strict=True))}
    options = {"sortBy": [{"displayName": value["displayName"], "desc": True} for value in values[:sort_by]]}
    order = {"excludeByName": {"Time": True}, "indexByName": {name: at for at, name in enumerate(columns)}}
    steps = [{"id": "merge", "options": {}}, {"id": "organize", "options": order}]
    panel = _panel("table", title, about, height, targets, {"custom": {"filterable": True}}, options, columns)
    return panel | {"transformations": steps}


def column(title: str, *, steps: Steps = (), width: int = 0, link: str = "", **field: Any) -> Json:
    looks = {"displayName": title} | field
    if steps or "mappings" in field:
        looks |= coloured(steps) | {"custom.cellOptions": {"type": "color-text"}}
    if width:
        looks["custom.width"] = width
    if link:
        looks["links"] = [{"title": "Open", "url": link}]
    return looks


def coloured(steps: Steps) -> Json:
    levels = [{"value": value, "color": colour} for value, colour in steps or [(None, "text")]]
    return {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": levels}}


def named(states: Mapping[Any, tuple[str, str]]) -> list[Json]:
    """Gives values a text and a colour."""
    options = {str(value): {"text": text, "color": colour} for value, (text, colour) in states.items()}
    return [{"type": "value", "options": options}]


def _fixed(colour: str) -> Json:
    return {"mode": "fixed", "fixedColor": colour}


def _panel(
    kind: str,
    title: str,
    about: str,
    height: int,
    targets: Sequence[Json],
    defaults: Json,
    options: Json,
    looks: Mapping[str, Json] | None = None,
) -> Json:
    overrides = [
        {"matcher": {"id": "byName", "options": name}, "properties": [{"id": k, "value": v} for k, v in look.items()]}
        for name, look in (looks or {}).items()
    ]
    return {
        "type": kind,
        "title": title,
        "description": about,
        "gridPos": {"h": height},
        "datasource": DATASOURCE,
        "targets": [{"refId": ascii_uppercase[at], **target} for at, target in enumerate(targets)],
        "fieldConfig": {"defaults": defaults, "overrides": overrides},
        "options": options,
    }
