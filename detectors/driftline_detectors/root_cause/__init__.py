"""Why a metric changed: in which rows, through which features, and together with which other series."""
