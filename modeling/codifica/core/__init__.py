"""The record, tasks, code schemes and errors. Only the standard library is imported here."""

__version__ = "1.1.0"
