"""A register: every report's patient and version, each patient's primaries, and a coder's decisions on them.

It lives in a project's file, or in a temporary database for a run that has no project.
"""
