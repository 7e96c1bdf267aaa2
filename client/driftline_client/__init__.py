"""Logs predictions to Driftline from serving code, without blocking it, and reads metrics and alerts back."""

from driftline_client.client import Client
from driftline_client.connection import DriftlineError
from driftline_client.sender import Counts

__all__ = ["Client", "Counts", "DriftlineError"]
