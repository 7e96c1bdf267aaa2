"""The walk through one model."""
