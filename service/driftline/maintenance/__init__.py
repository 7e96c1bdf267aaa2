"""Looks after stored data: retention, erasure, export, backup and restore."""

from driftline.maintenance.retention import upkeep

__all__ = ["upkeep"]
