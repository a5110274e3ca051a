"""Which of a review's notes count as labelled."""

import logging
from collections.abc import Iterable

from codifica.core.errors import CodificaError
from codifica.core.record import UNFINISHED_STATES, Document

logger = logging.getLogger(__name__)


def labelled(documents: Iterable[Document], source: object) -> list[Document]:
    """Without the notes that a coder has not marked done. Their mentions are the model's, and some may be missing."""
    given = list(documents)
    kept = [document for document in given if document.review not in UNFINISHED_STATES]
    report_unfinished(len(given) - len(kept), len(kept), source)
    # Release 1.0's page gave a note no state.
    decisions = [mention.review for its in kept if its.review is None for mention in (*its.mentions, *its.rejected)]
    if any(decisions) and None in decisions:
        remedy = "to leave them out, open the file with `codifica review` and export it"
        logger.warning(f"{source}: {decisions.count(None):,} mentions that no one reviewed count as gold; {remedy}")
    return kept


def report_unfinished(left_out: int, kept: int, source: object) -> None:
    if left_out and not kept:
        raise CodificaError(f"{source}: no note of this review is marked done, so none counts as labelled")
    if left_out:
        logger.info(f"{source}: using the {kept:,} notes that are marked done, and not the other {left_out:,}")
