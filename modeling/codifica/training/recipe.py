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
    #: These pick the best checkpoint. `sample1`, `sample2` and so on are fixed, disjoint samples of the `train` split.
    dev: list[str] = []
    test: list[str] = []
    sample_share: Annotated[float, Field(gt=0, lt=1)] = 0.2
    #: Whether splits and folders named like `dev`, `validation` or `test` are held out, unless `train` has them.
    by_name: bool = True


class Encoder(Section):
    """A tagger's encoder. The fields from `level` down apply only to the compact encoder."""

    #: `compact`, or the Hub id or folder of a pretrained encoder.
    name: str = COMPACT
    #: A number freezes a pretrained encoder's embeddings and that many of its lowest layers.
    frozen_layers: NonNegativeInt | None = None
    #: Whether the LSTM takes a step for each subword, or for each word with its lexicon features.
    level: Literal["subword", "word"] = "subword"
    #: How many word-level LSTMs are averaged, each of `hidden_size` and trained for all the epochs.
    members: PositiveInt = 1
    #: The model whose input embeddings give the frozen vectors.
    vectors: str | None = None
    vocabulary_size: PositiveInt = 26_000
    frozen_size: PositiveInt = 192
    #: More frozen dimensions, counted from the training and unlabelled texts.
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
    #: Less likely spans are dropped. None leaves it to the reranker's cross-validation, or else means 0.5.
    span_floor: Share | None = 0.0
    #: The floor on the probability that span and code are both right. Without a reranker, None means 0.
    score_floor: Share | None = 0.0
    suggest: bool = False
    #: A slope and an intercept. None fits them on the held-out splits, if there are any and the ranking is `any`.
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
    #: Evaluations without a better score before training stops.
    patience: PositiveInt | None = None
    #: Steps between checkpoints and evaluations. None means one epoch.
    checkpoint_steps: PositiveInt | None = None
    mixed_precision: bool = True
    #: The `Trainer`'s integrations that get the losses and scores, such as `tensorboard`.
    report_to: list[str] = []


class Sampling(Section):
    """Which windows an epoch takes, besides every window with a mention."""

    empty_share: Share = 1.0
    #: How strongly that choice favours windows with words that are often in mentions. 0 is uniform.
    focus: NonNegativeFloat = 0
    #: Whether the windows' edges move each epoch. With `heads.sentences`, some sentences are then read together.
    shift: bool = False
    #: Synthetic texts in an epoch, for each window of the annotated documents.
    synthetic: NonNegativeFloat = 0


class Distillation(Section):
    """Learning from what other models predict in unlabelled notes."""

    #: Each is a model's name or folder, or a recipe to train first: changes to this one, unless it `extends` another.
    teachers: Annotated[list[str | dict[str, Any]], Field(min_length=1)]
    #: Whether pretrained teachers read in int8 on a CPU, which needs the onnx extra.
    int8: bool = False
    #: Windows that the teachers labelled in an epoch, for each window of the annotated documents.
    windows: PositiveFloat = 1.0
    #: The share of the windows in which the teachers find nothing that may be drawn.
    empty_share: Share = 0.05


class Reranker(Section):
    """The boosted trees that correct the probabilities of a tagger's spans."""

    #: One more tagger is trained for each fold, to find candidates in the documents that it did not see.
    folds: Annotated[int, Field(ge=2)] = 4
    trees: PositiveInt = 300
    depth: Annotated[int, Field(gt=0, le=8)] = 4


class NgramSettings(Section):
    """A linker that classifies hashed character and word n-grams."""

    kind: Literal["ngram"]
    buckets: PositiveInt = 16384
    hidden_size: PositiveInt = 96
    dropout: Dropout = 0.3
    #: The weight of a synonym. A wording that was annotated once weighs 3.
    terminology_weight: NonNegativeFloat = 0.9
    #: Whether the linker keeps a table of whole terms, the word list's cues, and the usual codes.
    rules: bool = False
    #: Whether a label rules out the parts of the code tree that only other labels have.
    by_label: bool = False
    #: How many words on each side of a mention are read, where the term alone leaves the code in doubt.
    context_words: NonNegativeInt = 0
    #: How many synthetic terms to learn from, such as a known term with a grade.
    synthetic: NonNegativeInt = 0
    training: Schedule = Schedule(
        epochs=12, batch_size=128, learning_rate=0.02, weight_decay=0, max_gradient_norm=0, mixed_precision=False
    )


class Seq2SeqSettings(Section):
    """The MEDDOPROF paper's linker that translates a term into a code."""

    kind: Literal["seq2seq"]
    hidden_size: Annotated[int, Field(gt=0, multiple_of=4)] = 128
    layers: PositiveInt = 1
    dropout: Dropout = 0.1
    #: The share of the source words that are read as unknown, so that the model meets such words before inference.
    word_dropout: Dropout = 0.08
    #: The share of the training mentions that is kept back to choose the checkpoint.
    dev_share: Dropout = 0.1
    training: Schedule = Schedule(steps=10_000, checkpoint_steps=1000)


class SemanticSettings(Section):
    """The MEDDOPROF paper's linker that searches the terminology's sentence embeddings."""

    kind: Literal["semantic"]
    encoder: str = SENTENCE_ENCODER
    #: Whether a mention's label decides between SNOMED CT and ESCO.
    separate: bool = False


class Recipe(Section):
    """Everything that decides which model a run trains on its data."""

    format_version: Literal[1] = 1
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] = "model"
    description: str = ""
    kind: Literal["tagger", "linker", "dictionary", "rotations", "encoder"] = "tagger"
    #: None infers the labels and the code scheme from the data.
    task: Literal["cantemist", "meddoprof"] | None = None
    #: Whether to learn the task's entity types too.
    entities: bool = False
    #: Whether to learn any nested and discontinuous mentions, and spans with several codes.
    overlaps: bool = False
    #: Whether the training mentions' wordings give lexicon features, and candidates to the reranker.
    corpus_terms: bool = False
    #: A trained tagger to start from. It takes the place of `encoder`.
    base: str | None = None
    licence: str = "other"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 13
    splits: Splits = Splits()
    #: Adds the project's own terms to the terminology's, and its lines to the synthetic texts.
    wordlist: Literal["tumours", "occupations"] | None = None
    encoder: Encoder = Encoder()
    second_encoder: Encoder | None = None
    heads: Heads = Heads()
    sampling: Sampling = Sampling()
    training: Schedule = Schedule()
    distillation: Distillation | None = None
    #: Adds a first pass that skips sentences, and may lose this share of the mentions. Only at the word level.
    gate: Share | None = None
    #: Adds a convolutional tagger of this size, which spares the LSTMs what it is sure of. Only at the word level.
    convolution: PositiveInt | None = None
    reranker: Reranker | None = None
    linker: Annotated[NgramSettings | Seq2SeqSettings | SemanticSettings, Field(discriminator="kind")] | None = None
    half_precision_file: bool = False
    #: For the kind `rotations`: the splits that are held out in turn.
    rotations: list[str] = []
    #: For the kind `rotations`: what each named system changes in this recipe.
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
