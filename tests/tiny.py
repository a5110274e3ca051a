"""Recipes and encoders small enough to train in a test."""

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import BertConfig, BertModel, PreTrainedTokenizerFast, RobertaConfig, RobertaModel

from codifica.text.words import Words
from tests import invented

COMPACT = {
    "encoder.vectors": None,
    "encoder.corpus_size": 0,
    "encoder.trained_size": 24,
    "encoder.hidden_size": 48,
    "encoder.dropout": 0.05,
    "heads.window": 16,
    "heads.context": 6,
    "sampling.empty_share": 1,
    "training.epochs": 40,
    "training.batch_size": 16,
    "training.learning_rate": 0.02,
    "training.max_gradient_norm": 1,
    "training.checkpoint_steps": 1000,
    "training.mixed_precision": False,
}
LINKER = {
    "linker.buckets": 512,
    "linker.hidden_size": 16,
    "linker.training.epochs": 60,
    "linker.training.learning_rate": 0.05,
    "linker.training.checkpoint_steps": 1000,
}
#: What the word-level recipes add.
WORDS = COMPACT | LINKER | {"linker.synthetic": 40, "training.epochs": 12, "training.batch_size": 32}
RERANKED = WORDS | {"encoder.members": 2, "reranker.folds": 2, "reranker.trees": 10, "linker.training.epochs": 20}
RERANKED |= {"linker.swaps": 10, "linker.misspellings": 10, "linker.layer_size": 8, "heads.span_floor": None}


def write_bert(folder, size=32, seed=0):
    """A BERT with random weights whose tokenizer splits long words, to stand in for BETO or SciBERT."""
    notes = [*invented.tumour_notes(30), *invented.occupation_notes(30)]
    words = sorted({word for note in notes for word in Words.from_text(note.text).forms})
    pieces = [piece for word in words for piece in ([word[:6], f"##{word[6:]}"] if len(word) > 6 else [word])]
    vocabulary = {
        piece: id for id, piece in enumerate(dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *pieces, "[MASK]"]))
    }
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    special = {"unk_token": "[UNK]", "pad_token": "[PAD]", "cls_token": "[CLS]", "sep_token": "[SEP]"}
    special["mask_token"] = "[MASK]"
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    torch.manual_seed(seed)
    sizes = {"hidden_size": size, "intermediate_size": size, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"initializer_range": 0.15, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    BertModel(BertConfig(vocab_size=len(vocabulary), **sizes)).save_pretrained(folder)
    return str(folder)


def quick_paper(encoder, epochs=25):
    """Overrides that let a paper's recipe learn the invented notes in seconds."""
    return {
        "encoder.name": encoder,
        "heads.window": 6,
        "heads.context": 4,
        "sampling.shift": True,
        "training.epochs": epochs,
        "training.batch_size": 32,
        "training.learning_rate": 0.004,
        "training.warmup": 0.1,
        "training.checkpoint_steps": 1000,
        "training.mixed_precision": False,
    }


def write_roberta(folder, byte_level):
    """A RoBERTa with random weights, under a byte-level tokenizer or one like SentencePiece."""
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(False) if byte_level else pre_tokenizers.Metaspace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0), add_prefix_space=False)
    special = {"cls_token": "<s>", "pad_token": "<pad>", "sep_token": "</s>", "unk_token": "<unk>"}
    trainer = trainers.BpeTrainer(vocab_size=150, special_tokens=[*special.values()], show_progress=False)
    tokenizer.train_from_iterator([note.text for note in invented.tumour_notes(30)], trainer)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
    sizes |= {"initializer_range": 0.15, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    RobertaModel(RobertaConfig(vocab_size=tokenizer.get_vocab_size(), **sizes)).save_pretrained(folder)
    return str(folder)
