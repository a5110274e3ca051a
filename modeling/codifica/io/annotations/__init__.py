"""Formats that hold gold or predicted annotations."""
