"""The types that every layer shares: sources, rows, times, alerts and incidents."""
