"""Scoring predictions against gold annotations."""

from pathlib import Path

# The measures are the `evaluate` metrics' own files. A wheel has their folders here, and a clone at its top level.
__path__.append(str(Path(__file__).parents[3] / "evaluate_metrics"))
