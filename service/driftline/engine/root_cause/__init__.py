"""Reads the rows and series around an alert, and names its likely causes."""
