"""Training the seq2seq linker from scratch on the gold mentions and every synonym."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models
from transformers import BertConfig, EncoderDecoderConfig, Trainer

from codifica.models.configuration import Seq2SeqLinkerConfig
from codifica.models.seq2seq_linker import (
    LONGEST_TERM,
    PADDING,
    SPECIAL_TOKENS,
    UNKNOWN,
    Seq2SeqLinker,
    source_words,
    target_vocabulary,
)
from codifica.pipeline.tags import IGNORED
from codifica.text.windows import pad
from codifica.training import recipe
from codifica.training.data import TrainingData
from codifica.training.fitting import fit


class _DecodingTrainer(Trainer):
    """Scores the codes that the linker really gives. With one prediction a mention, micro-F1 is accuracy."""

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        terms, codes = zip(*self.eval_dataset, strict=True)
        linked = self.model.link(terms, top_k=1)
        right = sum(bool(found) and found[0].code == code for found, code in zip(linked, codes, strict=True))
        metrics = {"eval_f1": right / len(codes)}
        self.log(dict(metrics))
        self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics


def train_seq2seq_linker(
    settings: recipe.Seq2SeqLinker, data: TrainingData, folder: Path, name: str, seed: int
) -> Seq2SeqLinker:
    mentions = data.coded_mentions()
    random.Random(seed).shuffle(mentions)
    dev_size = int(len(mentions) * settings.dev_share)
    pairs = mentions[dev_size:] + data.synonyms()
    words = [*SPECIAL_TOKENS, *sorted({word for term, _ in pairs for word in source_words(term)})]
    translator = _translator(settings, len(words), len(target_vocabulary(data.task.codes)))
    linker = Seq2SeqLinker(Seq2SeqLinkerConfig(name=name, task=data.task.to_dict(), translator=translator.to_dict()))
    linker.tokenizer = Tokenizer(models.WordLevel({word: id for id, word in enumerate(words)}, SPECIAL_TOKENS[UNKNOWN]))

    def collate(batch: Sequence[tuple[str, str]]) -> dict[str, torch.Tensor]:
        sources = torch.from_numpy(pad([linker.source(term) for term, _ in batch], PADDING))
        sources[(sources > UNKNOWN) & (torch.rand(sources.shape) < settings.word_dropout)] = UNKNOWN
        labels = torch.from_numpy(pad([linker.target(code) for _, code in batch], IGNORED))
        return {"input_ids": sources, "labels": labels}

    datasets: dict[str, Any] = {"train_dataset": pairs, "eval_dataset": mentions[:dev_size] or None}
    fit(linker, settings.training, folder, seed, trainer_class=_DecodingTrainer, data_collator=collate, **datasets)
    return linker


def _translator(settings: recipe.Seq2SeqLinker, source_size: int, target_size: int) -> EncoderDecoderConfig:
    shared = {
        "hidden_size": settings.hidden_size,
        "intermediate_size": 2 * settings.hidden_size,
        "num_hidden_layers": settings.layers,
        "num_attention_heads": 4,
        "max_position_embeddings": LONGEST_TERM,
        "hidden_dropout_prob": settings.dropout,
        "attention_probs_dropout_prob": 0.0,
        # Tied weights would be stored once, and read back as missing.
        "tie_word_embeddings": False,
    }
    encoder, decoder = BertConfig(vocab_size=source_size, **shared), BertConfig(vocab_size=target_size, **shared)
    return EncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder)
