"""The web pages, and the report that tells the same story in one file."""
