"""What a recipe may say, and reading one from a built-in name or a YAML file. `docs/recipes.md` explains each field."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from codifica.compact.checkpoint import SENTENCE_ENCODER
from codifica.core.errors import CodificaError
from codifica.core.migrations import migrate_recipe
from codifica.io.files import read_text

COMPACT = "compact"
_BUILT_IN_FOLDER = Path(__file__).parent / "recipes"
#: An LSTM's rate would wipe out what a pretrained encoder knows, and at that encoder's rate an LSTM learns nothing.
_COMPACT_RATES = {"learning_rate": 3e-3, "head_learning_rate": None}
_FINE_TUNING_RATES = {"learning_rate": 5e-5, "head_learning_rate": 1e-3}

Share = Annotated[float, Field(ge=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel, extra="forbid", allow_inf_nan=False):
    """A group of settings that refuses an unknown field."""


class Splits(Section):
    """The names of the corpus's splits that a run learns from and holds out."""

    #: None takes the splits that are named like `train`, or the only one that is not held out.
    train: list[str] | None = None
    dev: list[str] = []
    test: list[str] = []
    sample_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    by_name: bool = True


class Encoder(Section):
    """A tagger's encoder. The fields from `level` down apply only to the compact encoder."""

    name: str = COMPACT
    frozen_layers: NonNegativeInt | None = None
    level: Literal["subword", "word"] = "subword"
    #: How many word-level LSTMs are averaged, each of `hidden_size` and trained for all the epochs.
    members: PositiveInt = 1
    vectors: str | None = None
    vocabulary_size: PositiveInt = 26_000
    frozen_size: PositiveInt = 192
    corpus_size: NonNegativeInt = 0
    trained_size: PositiveInt = 48
    hidden_size: Annotated[int, Field(gt=0, multiple_of=2)] = 320
    dropout: Dropout = 0.35


class Heads(Section):
    """A tagger's windows, heads and decoding. The fields go into its config under the same names."""

    sentences: bool = False
    window: PositiveInt = 300
    context: NonNegativeInt = 100
    #: This applies only to pretrained encoders.
    padded: bool = False
    batch_size: PositiveInt = 32
    dropout: Dropout = 0.1
    tags: Literal["bio", "bioes"] = "bio"
    crf: bool = False
    constrained: bool = False
    code_heads: Literal["axes", "tree"] | None = "axes"
    valid_codes_only: bool = False
    whole_labels: bool = False
    ranking: Literal["best", "any"] = "best"
    span_floor: Share | None = 0.0
    score_floor: Share | None = 0.0
    suggest: bool = False
    abbreviations: bool = False
    calibration: tuple[PositiveFloat, float] | None = None


class Schedule(Section):
    """The settings of one run of the `Trainer`."""

    epochs: PositiveFloat = 8
    #: If this is given, `epochs` is ignored.
    steps: PositiveInt | None = None
    batch_size: PositiveInt = 32
    accumulation: PositiveInt = 1
    learning_rate: PositiveFloat = 2e-5
    #: The rate of every layer but the encoder. None means `learning_rate`.
    head_learning_rate: PositiveFloat | None = None
    #: A number of steps or, below 1, a share of all the steps.
    warmup: NonNegativeFloat = 0
    weight_decay: NonNegativeFloat = 0.01
    #: 0 means no clipping.
    max_gradient_norm: NonNegativeFloat = 1.0
    patience: PositiveInt | None = None
    checkpoint_steps: PositiveInt | None = None
    mixed_precision: bool = True
    report_to: list[str] = []


class Sampling(Section):
    """Which windows an epoch takes, besides every window with a mention."""

    empty_share: Share = 1.0
    #: How strongly the choice favours empty windows whose words are often in mentions. 0 is uniform.
    focus: NonNegativeFloat = 0
    #: Whether the windows' edges move each epoch. With `heads.sentences`, some sentences are then read together.
    shift: bool = False
    synthetic: NonNegativeFloat = 0


class WrittenExamples(Section):
    """Learning from a set of the project's model-written sentences and terms."""

    name: Literal["tumours", "occupations"]
    #: The share of the sentences that an epoch takes.
    sentences: Share = 1.0
    #: Whether the terms also stand in the reranker's made-up lines, as names that its taggers have never met.
    lines: bool = False


class Refinement(Section):
    """A second round of training, mostly on the gold, whose empty windows are those that the first round doubts."""

    epochs: PositiveFloat = 3
    #: Its learning rates, as a share of the first round's.
    rate_share: PositiveFloat = 0.5
    sampling: Sampling = Sampling(empty_share=0.07, focus=2, shift=True, synthetic=0.15)
    #: The share of the examples' sentences that an epoch takes.
    sentences: Share = 0.1


class Distillation(Section):
    """Learning from what other models predict in unlabelled notes."""

    #: Each is a model's name or folder, or a recipe to train first: changes to this one, unless it `extends` another.
    teachers: Annotated[list[str | dict[str, Any]], Field(min_length=1)]
    int8: bool = False
    windows: PositiveFloat = 1.0
    empty_share: Share = 0.05


class Reranker(Section):
    """The boosted trees that correct the probabilities of a tagger's spans."""

    folds: Annotated[int, Field(ge=2)] = 4
    trees: PositiveInt = 300
    depth: Annotated[int, Field(gt=0, le=8)] = 4
    #: Whether the trees also see a span's place in its sentence, and what the document's other mentions say of it.
    context: bool = False


class NgramSettings(Section):
    """A linker that classifies hashed character and word n-grams."""

    kind: Literal["ngram"]
    buckets: PositiveInt = 16384
    hidden_size: PositiveInt = 96
    dropout: Dropout = 0.3
    terminology_weight: NonNegativeFloat = 0.9
    rules: bool = False
    by_label: bool = False
    context_words: NonNegativeInt = 0
    synthetic: NonNegativeInt = 0
    stems: bool = False
    layer_size: NonNegativeInt = 0
    swaps: NonNegativeInt = 0
    misspellings: NonNegativeInt = 0
    #: Whether the examples' terms are survey answers, which decide the codes of terms without a label. Needs `stems`.
    bare_terms: bool = False
    training: Schedule = Schedule(
        epochs=12, batch_size=128, learning_rate=0.02, weight_decay=0, max_gradient_norm=0, mixed_precision=False
    )


class Seq2SeqSettings(Section):
    """The MEDDOPROF paper's linker that translates a term into a code."""

    kind: Literal["seq2seq"]
    hidden_size: Annotated[int, Field(gt=0, multiple_of=4)] = 128
    layers: PositiveInt = 1
    dropout: Dropout = 0.1
    word_dropout: Dropout = 0.08
    dev_share: Dropout = 0.1
    training: Schedule = Schedule(steps=10_000, checkpoint_steps=1000)


class SemanticSettings(Section):
    """The MEDDOPROF paper's linker that searches the terminology's sentence embeddings."""

    kind: Literal["semantic"]
    encoder: str = SENTENCE_ENCODER
    separate: bool = False


class Recipe(Section):
    """Everything that decides which model a run trains on its data."""

    format_version: Literal[1] = 1
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] = "model"
    description: str = ""
    kind: Literal["tagger", "linker", "dictionary", "rotations", "encoder"] = "tagger"
    task: Literal["cantemist", "meddoprof"] | None = None
    entities: bool = False
    overlaps: bool = False
    corpus_terms: bool = False
    base: str | None = None
    licence: str = "other"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 13
    splits: Splits = Splits()
    wordlist: Literal["tumours", "occupations"] | None = None
    examples: WrittenExamples | None = None
    encoder: Encoder = Encoder()
    second_encoder: Encoder | None = None
    heads: Heads = Heads()
    sampling: Sampling = Sampling()
    training: Schedule = Schedule()
    refinement: Refinement | None = None
    distillation: Distillation | None = None
    #: Adds a first pass that skips sentences, and may lose this share of the mentions. Only at the word level.
    gate: Share | None = None
    #: Adds a convolutional tagger of this size, which spares the LSTMs what it is sure of. Only at the word level.
    convolution: PositiveInt | None = None
    reranker: Reranker | None = None
    linker: Annotated[NgramSettings | Seq2SeqSettings | SemanticSettings, Field(discriminator="kind")] | None = None
    half_precision_file: bool = False
    rotations: list[str] = []
    systems: dict[str, dict[str, Any]] = {}


RecipeSource = str | os.PathLike[str] | Mapping[str, Any] | Recipe


def built_in_recipes() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN_FOLDER.glob("*.yaml"))


def read_recipe(source: RecipeSource, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Return a validated recipe. The keys of `overrides` are dotted, as in `training.epochs`."""
    files: list[Path] = []
    values = source.model_dump() if isinstance(source, Recipe) else _read_values(source, Path(), files)
    # The encoder goes first, since a change of its kind resets the learning rates.
    for key, value in sorted((overrides or {}).items(), key=lambda item: not item[0].startswith("encoder")):
        for name in reversed(key.split(".")):
            value = {name: value}
        values = with_changes(values, value)
    try:
        return Recipe.model_validate(migrate_recipe(values))
    except ValidationError as error:
        first = error.errors()[0]
        # Pydantic puts the linker's kind in the path.
        keys = [str(key) for key in first["loc"] if key not in ("ngram", "seq2seq", "semantic")]
        field = ".".join(keys)
        cause = "no such field" if first["type"] == "extra_forbidden" else first["msg"]
        is_overridden = any(f"{key}.".startswith(f"{field}.") for key in overrides or {})
        places = [_line_of_field(keys, path) for path in files if not is_overridden]
        raise CodificaError(f"{next(filter(None, places), 'recipe')}: {field}: {cause}") from None


def parse_overrides(settings: Iterable[str]) -> dict[str, Any]:
    """Parse the KEY=VALUE arguments of `--set`, whose values are YAML."""
    overrides = {}
    for setting in settings:
        key, equals, value = setting.partition("=")
        if not equals or not key:
            raise CodificaError(f"--set {setting}: expected KEY=VALUE, such as training.epochs=4")
        try:
            overrides[key] = yaml.load(value, _Loader)
        except yaml.YAMLError:
            raise CodificaError(f"--set {setting}: the value is not valid YAML") from None
    return overrides


def with_changes(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return a recipe's values with some of them changed. Another kind of encoder comes with rates that suit it."""
    values, changes = migrate_recipe(values), migrate_recipe(changes)
    is_compact = _is_compact(_merged(values, changes))
    if is_compact != _is_compact(values) and isinstance(values.get("training"), Mapping):
        values = _merged(values, {"training": _COMPACT_RATES if is_compact else _FINE_TUNING_RATES})
    return _merged(values, changes)


def _is_compact(values: Mapping[str, Any]) -> bool:
    encoder = values.get("encoder")
    return not isinstance(encoder, Mapping) or encoder.get("name", COMPACT) == COMPACT


def _merged(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**values, **changes}
    for key, new in changes.items():
        old = values.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            # Another kind of linker shares no field with the old one.
            is_other_linker = key == "linker" and new.get("kind", old.get("kind")) != old.get("kind")
            merged[key] = new if is_other_linker else _merged(old, new)
    return merged


def _read_values(source: str | os.PathLike[str] | Mapping[str, Any], folder: Path, files: list[Path]) -> dict[str, Any]:
    """Return a recipe's values over those of the recipe that it `extends`. Each file read is added to `files`."""
    if isinstance(source, Mapping):
        values = dict(source)
    else:
        path = _BUILT_IN_FOLDER / f"{source}.yaml" if source in built_in_recipes() else folder / source
        if not path.is_file():
            raise CodificaError(f"{source}: no such recipe file; the built-in ones are {', '.join(built_in_recipes())}")
        if path.resolve() in map(Path.resolve, files):
            raise CodificaError(f"{path}: the recipe extends itself")
        files.append(path)
        values, folder = _parse(path), path.parent
    parent = values.pop("extends", None)
    return values if parent is None else with_changes(_read_values(str(parent), folder, files), values)


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses a repeated key, whose first value would otherwise be dropped in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(path: Path) -> dict[str, Any]:
    try:
        values = yaml.load(read_text(path), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise CodificaError(f"{path}:{line}: {error.problem}") from None
    except yaml.YAMLError:
        raise CodificaError(f"{path}: not a YAML file") from None
    if not isinstance(values, dict):
        raise CodificaError(f"{path}:1: expected fields such as 'extends: cantemist', one to a line")
    return values


def _line_of_field(keys: Iterable[str], path: Path) -> str | None:
    """Return `path:line` for the field that the nested keys lead to, or None if this file does not set it."""
    node, line = yaml.compose(read_text(path), _Loader), 0
    for key in keys:
        if not isinstance(node, yaml.MappingNode):
            break
        fields = migrate_recipe({str(name.value): (child, name.start_mark.line) for name, child in node.value})
        if key not in fields:
            return None
        node, line = fields[key]
    return f"{path}:{line + 1}"
