"""Driftline's statistics: arrays in, findings out. No I/O, no clock, and nothing from the service."""
