"""Statistical methods that checks share: baselines, seasonality, change tests and staleness."""
