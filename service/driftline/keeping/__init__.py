"""Looks after stored data: retention, erasure, export, backup and restore."""

from driftline.keeping.retention import upkeep

__all__ = ["upkeep"]
