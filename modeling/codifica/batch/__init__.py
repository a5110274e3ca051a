"""Runs over many notes: resumable, on several processes, or on a Ray cluster."""
