"""Looks after stored data: retention, erasure, export, backup and restore."""
