"""Auxiliary models: trained on a reference, they see changes that no single column shows."""
