"""What is kept: rows in the event store, and everything worked out from them in the state store."""
