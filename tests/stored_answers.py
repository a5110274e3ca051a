"""Comparing answers with those that `stored/` holds."""

from pathlib import Path

import pytest

STORED = Path(__file__).parent / "stored" / "1"


def holds(found, expected, tolerance=1e-3):
    """Return whether all that was expected is there. A later release may add fields."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], value, tolerance) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(
            holds(*pair, tolerance) for pair in zip(found, expected, strict=True)
        )
    return found == (pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected)
