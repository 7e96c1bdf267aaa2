"""The HTTP API, `/metrics`, and the server that runs them beside the scheduler and the outbox."""
