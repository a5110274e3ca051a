"""The record, tasks, code schemes and errors. Only the standard library is imported here."""
