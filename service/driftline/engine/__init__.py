"""Turns stored rows into window summaries, findings and series. `Monitor.evaluate(now)` is the only way in."""
