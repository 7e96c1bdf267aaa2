from pathlib import Path


class StoreUnavailable(RuntimeError):
    """The store cannot be opened or written just now. Nothing was acknowledged."""


class LimitReached(ValueError):
    """A write would pass a stated limit. Nothing of it was stored."""


class CannotMove(Exception):
    """An install cannot be copied into these stores. It is as it was."""


class WrongReference(ValueError):
    """An uploaded reference is plainly another model's. The old one stays."""


class StoreInUse(StoreUnavailable):
    def __init__(self, path: Path | None) -> None:
        super().__init__(f"{path}: in use by another process")


class StoreCorrupt(StoreUnavailable):
    def __init__(self, path: Path | str | None, evidence: object) -> None:
        super().__init__(
            f"{path} is corrupt ({str(evidence).splitlines()[0]}); stop Driftline, move the data directory aside, "
            "and restore a backup with `driftline restore`"
        )
