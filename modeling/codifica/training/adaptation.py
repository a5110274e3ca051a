"""Adapting a pretrained encoder to unlabelled notes, by masked language modelling."""

import hashlib
import json
import logging
import math
import os
import random
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForMaskedLM, DataCollatorForLanguageModeling, set_seed

from codifica.core.errors import CodificaError
from codifica.core.record import Document
from codifica.corpora.splits import UNSPLIT, NoCorpusError, read_splits
from codifica.hub.encoders import freeze_lower_layers, load_pretrained, longest_input
from codifica.models.checkpoint import CARD_FILE
from codifica.models.tensors import choose_device, describe_hardware, quietly
from codifica.training.card import write_card
from codifica.training.data import DataSource, is_held_out, read_texts, without_copies
from codifica.training.fitting import fit
from codifica.training.recipe import COMPACT, Recipe
from codifica.training.run_folder import RunFolder, processes

logger = logging.getLogger(__name__)

#: One note in twenty is held out, but no more than this, to measure the perplexity.
_MOST_HELD_OUT = 200


def adapt_encoder(recipe: Recipe, data: DataSource, out: Path, more_notes: Sequence[Document]) -> Any:
    """Train the recipe's encoder on the notes, and save it in `out` as an ordinary transformers checkpoint."""
    if recipe.encoder.name == COMPACT:
        raise CodificaError("only a pretrained encoder can be adapted; name one with --set encoder.name=")
    texts = _texts(data, more_notes)
    random.Random(recipe.seed).shuffle(texts)
    held_out = min(max(len(texts) // 20, 1), _MOST_HELD_OUT)
    if len(texts) <= held_out:
        raise CodificaError("adapting an encoder needs at least two notes")
    folder = RunFolder(out, recipe, hashlib.sha256(json.dumps(texts).encode()).hexdigest())
    if folder.results is not None:
        logger.info(f"{out}: this run has already ended")
        return _load_masked_lm(str(out))[0]
    set_seed(recipe.seed)
    model, tokenizer = _load_masked_lm(recipe.encoder.name)
    if recipe.encoder.frozen_layers is not None:
        freeze_lower_layers(model.base_model, recipe.encoder.frozen_layers)
    logger.info(f"adapting to {len(texts) - held_out} notes; holding out {held_out} to score")
    length = recipe.heads.window + 2 * recipe.heads.context
    length = min(length, longest_input(model.base_model) or length)
    scored, learned = (_sequences(tokenizer, part, length) for part in (texts[:held_out], texts[held_out:]))
    collator, size = DataCollatorForLanguageModeling(tokenizer), recipe.training.batch_size
    # Masked once, so that the two perplexities are of the same gaps.
    batches = [collator(scored[start : start + size]) for start in range(0, len(scored), size)]
    before = _perplexity(model.to(choose_device()), batches)
    # These models take `**kwargs` and do not divide their loss by the count there, as the Trainer would assume.
    model.accepts_loss_kwargs = False
    fit(model, recipe.training, folder.checkpoints, recipe.seed, train_dataset=learned, data_collator=collator)
    scores = {"model": {"perplexity": _perplexity(model, batches)}, "base": {"perplexity": before}}
    results = {
        "name": recipe.name,
        "documents": len(texts) - held_out,
        "hardware": describe_hardware(model.device),
        "checks": {f"{held_out} held-out notes": scores},
    }
    if processes().is_main_process:
        with quietly():
            model.save_pretrained(out)
        tokenizer.save_pretrained(out)
        (out / CARD_FILE).write_bytes(write_card(recipe, results).encode())
    folder.finish(results)
    return model


def _texts(data: DataSource, more_notes: Sequence[Document]) -> list[str]:
    """Return the notes' texts. A corpus's held-out splits stay out, and so do any copies of their texts."""
    if isinstance(data, str | os.PathLike):
        splits = {}
        if Path(data).is_dir() or Path(data).suffix.lower() == ".zip":
            with suppress(NoCorpusError):
                splits = read_splits(Path(data))
        splits = splits or {UNSPLIT: read_texts([data])}
    else:
        given: Any = data if hasattr(data, "keys") else {UNSPLIT: data}
        splits = {str(name): [Document("", _text_of(row)) for row in rows] for name, rows in given.items()}
    kept_out = [document for name, documents in splits.items() if is_held_out(name) for document in documents]
    notes = [document for name, documents in splits.items() if not is_held_out(name) for document in documents]
    return sorted({note.text for note in without_copies([*notes, *more_notes], kept_out) if note.text.strip()})


def _text_of(row: Any) -> str:
    if isinstance(row, Document):
        return row.text
    return row if isinstance(row, str) else row["text"]


def _load_masked_lm(name: str) -> tuple[Any, Any]:
    model, tokenizer = load_pretrained(name, AutoModelForMaskedLM, "as a masked language model")
    if tokenizer.mask_token is None:
        raise CodificaError(f"{name}: its tokenizer has no mask token")
    return model, tokenizer


def _sequences(tokenizer: Any, texts: Sequence[str], length: int) -> list[dict[str, torch.Tensor]]:
    """Cut the notes into sequences of at most `length` subwords, special tokens included."""
    cut = (tokenizer(text, max_length=length, truncation=True, return_overflowing_tokens=True) for text in texts)
    return [{"input_ids": torch.tensor(ids)} for encoding in cut for ids in encoding["input_ids"]]


@torch.no_grad()
def _perplexity(model: Any, batches: Sequence[Any]) -> float:
    total, count = 0.0, 0
    for batch in batches:
        if masked := int((batch["labels"] >= 0).sum()):
            total += masked * model.eval()(**batch.to(model.device)).loss.item()
            count += masked
    return round(math.exp(total / max(count, 1)), 2)
