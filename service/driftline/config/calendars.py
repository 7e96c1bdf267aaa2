"""The days that the `holidays` setting stands for."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from datetime import date
from functools import cache

import holidays

_WIDELY_KEPT = 1 / 3
"""A country's holidays include the days that more than this share of its subdivisions keep.

Easter Monday in the United Kingdom and Thanksgiving in Canada are not national. A holiday only widens what is expected
of a day, so one too many costs less than one too few.
"""


@dataclass(frozen=True)
class Region:
    country: str
    subdivision: str | None = None

    @classmethod
    def named(cls, code: str) -> "Region":
        """
        >>> Region.named("de-AUGSBURG"), Region.named("gb-scotland").subdivision
        (Region(country='DE', subdivision='Augsburg'), 'SCT')
        """
        country, _, part = (each.strip() for each in code.partition("-"))
        if (country := country.upper()) not in holidays.list_supported_countries():
            raise ValueError(f"unknown country '{country}'; use a code such as US or DE-BY, or a date")
        if not part:
            return cls(country)
        known = holidays.country_holidays(country)
        names = {**known.subdivisions_aliases, **{name: name for name in known.subdivisions}}
        for name, subdivision in names.items():
            if name.casefold() == part.casefold():
                return cls(country, subdivision)
        raise ValueError(f"{country} has no subdivision '{part}'; it has {', '.join(known.subdivisions) or 'none'}")

    @property
    def subdivisions(self) -> tuple[str, ...]:
        """Those of a whole country."""
        return () if self.subdivision else tuple(holidays.country_holidays(self.country).subdivisions)

    def differs_within(self, year: int) -> bool:
        """Whether it is a whole country in which some subdivision has other holidays."""
        return any(_official(Region(self.country, part), year) != _days(self, year) for part in self.subdivisions)


@cache
def _official(region: Region, year: int) -> frozenset[date]:
    return frozenset(holidays.country_holidays(region.country, subdiv=region.subdivision, years=year))


@cache
def _days(region: Region, year: int) -> frozenset[date]:
    parts = region.subdivisions
    kept_by = Counter(day for part in parts for day in _official(Region(region.country, part), year))
    return _official(region, year) | {day for day, count in kept_by.items() if count > _WIDELY_KEPT * len(parts)}


@dataclass(frozen=True)
class _Calendar:
    regions: tuple[Region, ...]
    dates: frozenset[date]

    def __contains__(self, day: object) -> bool:
        return isinstance(day, date) and (day in self.dates or any(day in _days(r, day.year) for r in self.regions))


def regions(entries: tuple[str, ...]) -> tuple[Region, ...]:
    return tuple(Region.named(entry) for entry in entries if not entry[:1].isdigit())


@cache
def holiday_calendar(entries: tuple[str, ...]) -> Container[date]:
    """The union of countries (`US`), their subdivisions (`DE-BY`) and single dates (`2025-11-28`)."""
    return _Calendar(regions(entries), frozenset(_date(entry) for entry in entries if entry[:1].isdigit()))


def _date(entry: str) -> date:
    try:
        return date.fromisoformat(entry)
    except ValueError:
        raise ValueError(f"'{entry}' is not a date such as 2025-11-28") from None
