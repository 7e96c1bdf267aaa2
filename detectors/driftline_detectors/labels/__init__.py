"""How labels arrive, and whether they are a fair sample."""
