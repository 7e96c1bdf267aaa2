"""Keeping data, and letting it go: retention, erasure, export, backup and restore."""
