"""Secondary models, trained on a reference, that see what no one column shows."""
