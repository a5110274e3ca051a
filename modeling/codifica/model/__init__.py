"""All that a checkpoint needs to run.

These files are copied into every checkpoint, so they import only third-party libraries and one
another, always as `from .sibling import name`.
"""
