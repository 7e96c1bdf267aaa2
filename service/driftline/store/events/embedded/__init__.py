"""The event store's database in one DuckDB file."""
