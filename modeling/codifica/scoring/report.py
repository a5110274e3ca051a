"""Printing scores and the error analysis as tables."""

from collections.abc import Mapping
from typing import Any, TextIO

from codifica.io.exports.terminal import print_table

_HEADINGS = {"precision": "precision", "recall": "recall", "f1": "F1", "map": "MAP"}


def print_scores(scores: Mapping[str, Any], stream: TextIO) -> None:
    """Print the result of `score_tracks`, with any `errors` and `comparison` that were added to it."""
    errors = scores.get("errors", {})
    rows = []
    for track, figures in scores.items():
        if track not in ("errors", "comparison"):
            row: dict[str, object] = {"track": track.upper()}
            row |= {heading: 100 * figures[key] if key in figures else None for key, heading in _HEADINGS.items()}
            row["strict"] = 100 * figures["strict"].get("f1", figures["strict"].get("map"))
            if errors:
                row["95% interval"] = " to ".join(f"{100 * bound:.1f}" for bound in errors["intervals"][track])
            rows.append(row)
    print_table(rows, stream, "", "strict: the F1 or MAP without the official rules that flatter a system")
    if comparison := scores.get("comparison"):
        rows = [
            {"track": track.upper(), "against": 100 * pair["against"], "difference": 100 * pair["difference"]}
            | {"95% interval": " to ".join(f"{100 * bound:.2f}" for bound in pair["interval"]), "p": f"{pair['p']:.4f}"}
            for track, pair in comparison.items()
        ]
        print_table(rows, stream, "Paired bootstrap", "difference: the strict figure of --pred less that of --against")
    if "mentions" in errors:
        print_table([errors["mentions"]], stream, "Mentions")
    if "codes" in errors:
        groups = [
            {"gold mentions with": name, **group, "accuracy": group["accuracy"] and 100 * group["accuracy"]}
            for name, group in errors["codes"].items()
        ]
        print_table(groups, stream, "Codes")
    if errors.get("confusions"):
        print_table([errors["wrong_parts"]], stream, "Wrong parts of wrong codes")
        print_table(errors["confusions"], stream, "Commonest confusions")
