"""Formats in which one file is one note."""
