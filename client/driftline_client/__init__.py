"""Sends predictions to Driftline from serving code."""
