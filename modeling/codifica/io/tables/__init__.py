"""Formats in which each row is a note."""
