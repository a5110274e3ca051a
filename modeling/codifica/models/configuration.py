"""The configs of the model classes. A config holds those of its parts as plain dicts."""

from typing import Any

from transformers import PreTrainedConfig

from codifica.compact.checkpoint import TAGGER, general_config
from codifica.core.migrations import CHECKPOINT_FORMAT


class CodificaConfig(PreTrainedConfig):
    """The settings that every model has. A stored config is brought up to today's format as it is read."""

    format_version: int = CHECKPOINT_FORMAT
    #: The name that begins the `model` field of the records.
    name: str = "model"
    #: A `Task`, as a dict.
    task: dict[str, Any] | None = None
    #: The Hub ids of the pretrained models that it was built on, for its card.
    base_models: list[str] | None = None

    @classmethod
    def get_config_dict(cls, *args: Any, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        stored, unused = super().get_config_dict(*args, **kwargs)
        return general_config(stored), unused

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = "AutoConfig") -> None:
        """Do nothing, since `save_pretrained` always writes the code and the `auto_map`."""


class AnnotatorConfig(CodificaConfig):
    """The settings that turn word scores into mentions and ranked codes."""

    #: The mentions' tagging scheme, `bio` or `bioes`. Attributes and entities are always `bio`.
    tags: str = "bio"
    #: Whether to decode the likeliest valid tag sequence, rather than each word's likeliest tag.
    constrained: bool = False
    #: A document's code scores as its `best` mention, or as the probability that `any` of them is right.
    ranking: str = "best"
    #: A decoded span whose own probability is below this is no mention.
    span_floor: float = 0.0
    #: A mention is dropped if its span and its code together are less likely than this.
    score_floor: float = 0.0
    #: Whether a document's codes also list runner-up codes, and the codes of spans that fell short.
    suggest: bool = False
    #: Whether an abbreviation that a text defines beside a mention is coded as that mention.
    abbreviations: bool = False
    #: The slope and the intercept of the curve that turns scores into probabilities.
    calibration: list[float] | None = None
    #: What retraining remembers of the notes that it learned: each is a `Correction`.
    corrections: list[list[Any]] | None = None
    #: The hashes of the texts that it learned from, joined by spaces.
    training_texts: str | None = None
    #: What a tumour model has learned from a registry's archive, besides the arrays in a file of their own.
    archive: dict[str, Any] | None = None
    #: The config of a linker that gives the codes.
    linker: dict[str, Any] | None = None


class TaggerConfig(AnnotatorConfig):
    """The encoder, the windows and the heads of a `Tagger`."""

    model_type = TAGGER
    keys_to_ignore_at_inference = ["layer_logits", "code_logits", "hidden_states"]

    encoder: dict[str, Any] | None = None
    #: Whether the tokenizer is given words without capitals and accents.
    folded: bool = False
    #: Whether each sentence is read alone. Only one that is longer than a window is then cut.
    sentences: bool = False
    #: A window predicts so many subwords, and reads `context` more on each side.
    window: int = 300
    context: int = 100
    #: Whether masked padding stands in for the left context that a text's first window lacks.
    padded: bool = False
    #: The number of windows in one pass at inference.
    batch_size: int = 32
    dropout: float = 0.1
    crf: bool = False
    #: `axes` has a head for each piece of the code, and `tree` one for each node of its tree. None needs a linker.
    code_heads: str | None = "axes"
    valid_codes_only: bool = False
    #: Whether a word's tag and code are one label, for a mention's code and in a vote. Only with `axes`.
    whole_labels: bool = False
    #: Whether a first pass chooses the sentences that are read.
    gate: bool = False
    #: The width of a convolutional first pass. The LSTMs skip the words that it is sure of.
    convolution: int | None = None
    #: A checksum of the weights that the convolution was distilled from. It is skipped once they have changed.
    convolution_teacher: int | None = None
    #: The span reranker's sizes: its numbers of `keys`, `trees` and any known `wordings`, and the trees' `depth`.
    #: With `context`, it also reads the document's other mentions.
    reranker: dict[str, int] | None = None
    #: The model type that its identity was made with, where that is not this class's.
    former_type: str | None = None


class DictionaryConfig(AnnotatorConfig):
    model_type = "codifica-dictionary"


class EnsembleConfig(AnnotatorConfig):
    model_type = "codifica-ensemble"

    members: list[dict[str, Any]] | None = None


class NgramLinkerConfig(CodificaConfig):
    model_type = "codifica-ngram-linker"

    buckets: int = 16384
    hidden_size: int = 96
    dropout: float = 0.3
    #: Whether the features are of the words' stems and of the head word, rather than of the spelling alone.
    stems: bool = False
    #: Whether a term without a label is coded as a survey's answer, which may differ from a mention in a text.
    bare_terms: bool = False
    #: The size of a hidden layer over the sum of the features' vectors, or 0 for none.
    layer_size: int = 0
    #: How many words the linker reads on each side of a mention.
    context_words: int = 0
    #: How many wordings have a code of their own.
    known_terms: int = 0
    #: Where a wording has a cue's `words`, that `part` of its code is expected to match `values`.
    cues: list[dict[str, str]] | None = None
    #: A code that begins with none of these stems is made less likely.
    usual_stems: list[str] | None = None
    #: For each label, the roots of the code tree that it had in training. Roots of other labels alone are ruled out.
    label_roots: dict[str, list[str]] | None = None


class Seq2SeqLinkerConfig(CodificaConfig):
    model_type = "codifica-seq2seq-linker"

    #: The config of an `EncoderDecoderModel`.
    translator: dict[str, Any] | None = None


class SemanticLinkerConfig(CodificaConfig):
    model_type = "codifica-semantic-linker"

    synonym_count: int = 0
    hidden_size: int = 0
    #: Labels that search SNOMED CT alone, while the others search ESCO alone. None for one united index.
    snomed_labels: list[str] | None = None


class CompactEncoderConfig(PreTrainedConfig):
    model_type = "codifica-compact"

    vocab_size: int = 0
    frozen_size: int = 192
    trained_size: int = 48
    #: The size of the states of both directions together.
    hidden_size: int = 320
    dropout: float = 0.35


class WordEncoderConfig(CompactEncoderConfig):
    model_type = "codifica-word-encoder"

    #: Subwords from this id up continue a word.
    first_continuation: int = 0
    frozen_size: int = 256
    buckets: int = 16384
    trained_size: int = 32
    lexicon_entries: int = 0
    #: The members have equal shares of `hidden_size`.
    members: int = 1


class ExpertChainConfig(PreTrainedConfig):
    model_type = "codifica-two-experts"

    first: dict[str, Any] | None = None
    second: dict[str, Any] | None = None
    hidden_size: int = 0


def nested(config: PreTrainedConfig) -> dict[str, Any]:
    """Return a part's config as the dict that its owner's config holds, without the path that it was loaded from."""
    private = ("_name_or_path", "auto_map", "custom_pipelines")
    return {key: value for key, value in config.to_dict().items() if key not in private}
