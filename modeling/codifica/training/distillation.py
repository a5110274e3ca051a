"""A teacher's predictions on unlabelled texts, for a student to learn from."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from tqdm.auto import tqdm

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.io.storage import replacing
from codifica.models.acceleration import accelerate
from codifica.models.annotator import Annotator
from codifica.models.base_tagger import BaseTagger
from codifica.models.ensemble import Ensemble
from codifica.models.hardware import choose_device
from codifica.models.tagger import Tagger

_BATCH_DOCUMENTS = 100


def assemble_teacher(members: Sequence[Annotator], int8: bool) -> Annotator:
    """The members' vote. The first compact one picks the passages that the pretrained ones read."""
    taggers = [member for member in members if isinstance(member, BaseTagger)]
    compact = [tagger for tagger in taggers if tagger.is_compact]
    device = choose_device()
    for tagger in taggers:
        if tagger not in compact:
            accelerate(tagger, int8=int8 and device.type == "cpu", scout=next(iter(compact), None))
    return Ensemble.of(members, "teacher").to(device)


def label_texts(
    teacher: Annotator, student: Tagger, texts: Sequence[Document], folder: Path
) -> Iterator[tuple[Document, np.ndarray]]:
    """Each text with the teacher's mentions, and the teacher's probabilities of the student's tags for its words.

    They are kept in `folder` batch by batch, so that a stopped run does not label them again.
    """
    if not teacher.task.matches(student.task):
        raise CodificaError(f"the teacher's task ({teacher.task.name}) has other labels or codes than the student's")
    identity = teacher.identity + student.tag_set.scheme
    for start in tqdm(range(0, len(texts), _BATCH_DOCUMENTS), desc="labelling", unit="batch"):
        batch = texts[start : start + _BATCH_DOCUMENTS]
        digest = hashlib.sha256(json.dumps([identity, *(document.text for document in batch)]).encode())
        path = folder / f"{digest.hexdigest()}.safetensors"
        if not path.is_file():
            with replacing(path) as partial:
                save_file(_labels(teacher, student, batch), partial)
        stored = load_file(path)
        for number, (document, mentions) in enumerate(
            zip(batch, json.loads(stored["mentions"].tobytes()), strict=True)
        ):
            yield Document(document.id, document.text, [*map(Mention.from_dict, mentions)]), stored[str(number)]


def _labels(teacher: Annotator, student: Tagger, batch: Sequence[Document]) -> dict[str, np.ndarray]:
    results = teacher.pipeline().analyse(batch)
    mentions = json.dumps([[mention.to_dict() for mention in its.document.mentions] for its in results])
    tags = (teacher.tag_set.convert(its.scores.tags, student.tag_set) for its in results if its.scores)
    arrays = {str(number): np.ascontiguousarray(its, np.float32) for number, its in enumerate(tags)}
    return arrays | {"mentions": np.frombuffer(mentions.encode(), np.uint8)}
