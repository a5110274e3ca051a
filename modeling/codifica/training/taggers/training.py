"""Training a tagger, with any teacher's predictions, and then its linker, reranker and first passes."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file
from tqdm.auto import tqdm
from transformers import TrainerCallback

from codifica.core.errors import CodificaError
from codifica.core.record import Document, Mention
from codifica.core.storage import replacing
from codifica.hub.acceleration import accelerate
from codifica.hub.devices import choose_device
from codifica.hub.host import as_paper_host
from codifica.hub.loading import load_general
from codifica.models.base import Annotator, BaseTagger
from codifica.models.encoders import WordEncoder
from codifica.models.ensemble import Ensemble
from codifica.models.tagger import Tagger
from codifica.training.data import TrainingData
from codifica.training.dataset import Mixture, SampledWindows, SpanF1, WindowCollator
from codifica.training.fitting import fit
from codifica.training.recipe import Recipe, Sampling
from codifica.training.run_folder import processes
from codifica.training.synthetic import synthetic_texts
from codifica.training.taggers.building import add_linker, build_tagger
from codifica.training.taggers.first_pass import add_convolution, add_gate
from codifica.training.taggers.reranker import add_reranker
from codifica.training.warm_start import inherit_reranker

# MERGED A teacher's predictions on unlabelled texts, for a student to learn from.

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


# MERGED Training a tagger, with its linker and its reranker.

logger = logging.getLogger(__name__)

#: The synthetic texts are made once: this many epochs' worth.
_SYNTHETIC_EPOCHS = 8


def train_tagger(
    recipe: Recipe,
    data: TrainingData,
    checkpoints: Path,
    teacher: Annotator | None,
    callbacks: Sequence[TrainerCallback],
) -> Tagger:
    model = build_tagger(recipe, data)
    # First, because it is quick, and so a fault in it costs no hours.
    add_linker(model, recipe, data, checkpoints)
    windows = _training_windows(model, recipe, data, teacher, checkpoints / "labels")
    if processes().is_main_process:
        logger.info(windows.datasets[0].losses(sum(len(document.mentions) for document in data.train)))
    _fit(model, recipe, data, windows, checkpoints / "tagger", callbacks)
    reads_words = model.config.sentences and isinstance(model.encoder, WordEncoder)
    if recipe.gate is not None and reads_words:
        add_gate(model, data, recipe.gate, recipe.seed)
    if recipe.convolution and reads_words and model.code_heads is None:
        add_convolution(model, data, recipe.convolution, recipe.seed)
    if recipe.reranker:
        add_reranker(model, recipe, data, checkpoints, partial(_train_fold_tagger, recipe, model))
    elif data.base and recipe.heads.span_floor is None:
        inherit_reranker(model, data.base)
    return model


def _train_fold_tagger(recipe: Recipe, whole: Tagger, data: TrainingData, folder: Path) -> Tagger:
    if data.base:
        # The run has trained the base's encoder in place.
        data = replace(data, base=load_general(str(recipe.base)))
    model = build_tagger(recipe, data, whole)
    _fit(model, recipe, data, _training_windows(model, recipe, data, None, folder), folder, ())
    if recipe.heads.score_floor is None and data.coded_mentions():
        add_linker(model, recipe, data, folder)
    return model


def _fit(
    model: Tagger,
    recipe: Recipe,
    data: TrainingData,
    windows: Mixture,
    folder: Path,
    callbacks: Sequence[TrainerCallback],
) -> None:
    # The members take the batches in turn.
    members, schedule = getattr(model.encoder.config, "members", 1), recipe.training
    lengths = {"epochs": schedule.epochs * members, "steps": schedule.steps and schedule.steps * members}
    # A paper's model is trained as its own class, which shares the tagger's tensors. It takes no teacher's tags.
    trained = model if recipe.distillation else as_paper_host(model).network
    fit(
        trained,
        schedule.model_copy(update=lengths),
        folder,
        recipe.seed,
        callbacks,
        train_dataset=windows,
        eval_dataset=SampledWindows(model, [(note, None) for note in data.dev], Sampling(), 0) if data.dev else None,
        data_collator=WindowCollator(),
        compute_metrics=SpanF1(model),
    )
    model.to(trained.device).eval()


def _training_windows(
    model: Tagger, recipe: Recipe, data: TrainingData, teacher: Annotator | None, labels: Path
) -> Mixture:
    """The gold comes first."""
    gold = SampledWindows(model, [(document, None) for document in data.train], recipe.sampling, recipe.seed)
    parts = [gold]
    if teacher is not None and recipe.distillation is not None:
        sampling = Sampling(empty_share=recipe.distillation.empty_share, focus=1, shift=True)
        limit = round(recipe.distillation.windows * len(gold))
        parts.append(
            SampledWindows(model, label_texts(teacher, model, data.unlabelled, labels), sampling, recipe.seed, limit)
        )
    limit = round(recipe.sampling.synthetic * len(gold))
    if texts := synthetic_texts(data, _SYNTHETIC_EPOCHS * limit, recipe.seed):
        parts.append(SampledWindows(model, [(text, None) for text in texts], Sampling(), recipe.seed, limit))
    return Mixture(parts, recipe.training.batch_size if model.config.sentences else None, recipe.seed)
