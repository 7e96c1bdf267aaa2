class StoreUnavailable(RuntimeError):
    """The store cannot be opened or written just now. Nothing was acknowledged."""


class LimitReached(ValueError):
    """A write would pass a stated limit. Nothing of it was stored."""


class CannotMove(Exception):
    """An install cannot be copied into these stores. It is as it was."""


class WrongReference(ValueError):
    """An uploaded reference is plainly another model's. The old one stays."""
