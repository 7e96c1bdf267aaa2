"""What kind of thing a feature is, how its values are binned, and the statistics that describe it."""
