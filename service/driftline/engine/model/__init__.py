"""The evaluation of one model."""
