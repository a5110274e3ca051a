"""`codifica evaluate`."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from codifica.cli import options
from codifica.core.errors import CodificaError

logger = logging.getLogger(__name__)


def evaluate(
    gold: Annotated[Path, typer.Option(help="A submission layout, a split's folder, a BRAT folder or JSON Lines.")],
    pred: Annotated[Path, typer.Option(help="The predictions, in any of the same forms.")],
    task: Annotated[str, typer.Option(help="cantemist, meddoprof, or custom for another corpus.")] = "custom",
    terminology: options.TerminologyFile = None,
    split: Annotated[str | None, typer.Option(help="The split to take, where --gold is a whole corpus.")] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Add the error analysis and confidence intervals.")] = False,
    train: Annotated[
        list[Path] | None, typer.Option(help="For --errors: training data, to tell seen codes from unseen ones.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Score predictions against gold, by the official rules and strictly."""
    from codifica.core.schemes import infer_scheme
    from codifica.core.shared_tasks import TASKS
    from codifica.io.code_lists import find_terminology
    from codifica.scoring import report
    from codifica.scoring.annotations import read_annotation_set
    from codifica.scoring.errors import analyse_errors, training_codes
    from codifica.scoring.tracks import score_tracks

    if task not in (*TASKS, "custom"):
        raise CodificaError(f"no task {task!r}; choose {', '.join(TASKS)} or custom")
    expected, predicted = read_annotation_set(gold, split), read_annotation_set(pred)
    codes = [code for name in expected.ids for _, code in expected.labelled_spans("norm", name)]
    scheme = TASKS[task].scheme if task in TASKS else infer_scheme(codes)
    valid = listed.terms if (listed := find_terminology(terminology, scheme)) else None
    scores = score_tracks(task, expected, predicted, valid)
    if not scores:
        raise CodificaError(f"{gold} and {pred} have no track of {task} in common")
    if predicted.ids and not set(expected.ids) & set(predicted.ids):
        raise CodificaError(f"{gold} and {pred} have no document id in common")
    if extra := set(predicted.ids) - set(expected.ids):
        logger.info(f"note: {len(extra)} predicted documents are not in the gold, and are ignored")
    if errors:
        seen = training_codes(train, expected) if train else None
        scores["errors"] = analyse_errors(expected, predicted, list(scores), scheme, seen)
    if as_json:
        print(json.dumps(scores, indent=1))
    else:
        report.print_scores(scores, sys.stdout)
