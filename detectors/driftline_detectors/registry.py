"""A table of implementations by name, such as all checks or all metrics."""

from typing import Protocol, TypeVar


class Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=Named)
C = TypeVar("C", bound=type)


class Registry(dict[str, T]):
    """Holds one instance of each registered class, in the order of registration.

    >>> greetings = Registry()
    >>> @greetings.register
    ... class Hello:
    ...     name = "hello"
    >>> list(greetings)
    ['hello']
    """

    def register(self, kind: C) -> C:
        self.add(kind())
        return kind

    def add(self, entry: T) -> None:
        if entry.name in self:
            raise ValueError(f"{entry.name} is already registered")
        self[entry.name] = entry

    def unregister(self, name: str) -> None:
        del self[name]
