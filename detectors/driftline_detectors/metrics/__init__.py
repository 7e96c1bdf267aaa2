"""The metrics, each worked out from window summaries."""
