"""Staging and publishing as all SQL databases do it."""
