"""Turns episodes into alerts, groups alerts into incidents, and notifies the receivers."""
