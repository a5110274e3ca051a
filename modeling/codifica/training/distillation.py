"""A teacher's reading of unlabelled texts, for a student to learn from."""

from collections.abc import Iterator, Sequence

import numpy as np
from tqdm.auto import tqdm

from codifica.model.annotator import Annotator
from codifica.model.document import Document
from codifica.model.errors import CodificaError
from codifica.model.tagger import Tagger

_BATCH_DOCUMENTS = 50


def label_texts(
    teacher: Annotator, student: Tagger, texts: Sequence[Document]
) -> Iterator[tuple[Document, np.ndarray]]:
    """Each text with the teacher's mentions, and the teacher's probabilities of the student's tags for its words."""
    if not teacher.task.matches(student.task):
        raise CodificaError(f"the teacher's task ({teacher.task.name}) has other labels or codes than the student's")
    with tqdm(desc="labelling", total=len(texts), unit="note") as progress:
        for start in range(0, len(texts), _BATCH_DOCUMENTS):
            for document, scores in teacher.read(texts[start : start + _BATCH_DOCUMENTS]):
                progress.update()
                yield document, teacher.tag_set.convert(scores.tags, student.tag_set)
