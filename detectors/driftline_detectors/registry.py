"""A table of implementations by name, such as all checks or all metrics."""

from collections.abc import Iterator, Mapping
from typing import Generic, Protocol, TypeVar


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Named)
C = TypeVar("C", bound=type)


class Registry(Mapping[str, T], Generic[T]):
    """Holds one instance of each registered class, in the order of registration.

    >>> greetings = Registry()
    >>> @greetings.register
    ... class Hello:
    ...     name = "hello"
    >>> list(greetings)
    ['hello']
    """

    def __init__(self) -> None:
        self._entries: dict[str, T] = {}

    def register(self, kind: C) -> C:
        self.add(kind())
        return kind

    def add(self, entry: T) -> None:
        if entry.name in self._entries:
            raise ValueError(f"{entry.name} is already registered")
        self._entries[entry.name] = entry

    def unregister(self, name: str) -> None:
        del self._entries[name]

    def __getitem__(self, name: str) -> T:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
