"""Why a figure changed: where, through which features, and alongside what."""
