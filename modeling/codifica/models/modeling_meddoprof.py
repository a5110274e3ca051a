"""The multitask joint model of Vicomtech's MEDDOPROF paper (Zotova, García-Pablos and Cuadros, 2021), section 3.1.

    [CLS] Es alba ##ñil desde ... [SEP]          context (100) + window (300) + context (100)
                      |
                   encoder
                      |
                   dropout
        +---------+---+------+-----------+
       NER      CLASS     entities      NORM     linear layers, read at each word's first subword
    B-PROFESION B-PACIENTE    O     7 > 71 > 711 > 7112 > 7112.1

Start at `JointModel`. Its base class has the calls that users make, and the functions after the model cut texts
into words and windows. A checkpoint holds this file unchanged, and needs only torch and transformers.
"""

import inspect
import logging
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from itertools import islice
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from huggingface_hub import HfApi, ModelCard
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModel, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerFast
from transformers import Pipeline as TransformersPipeline
from transformers.dynamic_module_utils import custom_object_save
from transformers.models.auto.modeling_auto import MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES
from transformers.utils import ModelOutput, cached_file

#: The target of a word that has no loss, and the class of a word that is in no mention.
IGNORED, OUTSIDE = -100, 0
#: A word that is less likely than this to be in a mention gets no code.
LEAST_PROBABILITY = 0.02
#: Codes with their probabilities, best first.
Ranking = list[tuple[str, float]]


class JointConfig(PreTrainedConfig):
    """The settings of a `JointModel`. The paper gives no window, so that is from the same team's CANTEMIST paper."""

    model_type = "codifica-joint"
    keys_to_ignore_at_inference = ["layer_logits", "code_logits", "hidden_states"]

    format_version: int = 3
    name: str = "model"
    #: The `labels`, the values of the `attributes`, the types of `entities`, and the valid `codes`.
    task: dict[str, Any] | None = None
    #: The encoder's own config.
    encoder: dict[str, Any] | None = None
    #: A window predicts so many subwords, and reads `context` more on each side.
    window: int = 300
    context: int = 100
    #: Whether masked padding stands in for the left context that a text's first window lacks.
    padded: bool = False
    dropout: float = 0.1
    #: Whether to decode the likeliest valid tag sequence, rather than each word's likeliest tag.
    constrained: bool = False
    #: The number of windows in one pass at inference.
    batch_size: int = 32


@dataclass
class JointOutput(ModelOutput):
    loss: Tensor | None = None
    #: The shape is (windows, words, BIO tags of NER).
    logits: Tensor | None = None
    #: The logits of the head for CLASS, and then of the head for each type of entity.
    layer_logits: tuple[Tensor, ...] | None = None
    #: The shape is (windows, words, choices of all the classifiers of the `CodeTree`).
    code_logits: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


# Copied from modeling_cantemist.py, down to `JointModel`.
@dataclass
class WordScores:
    """The probabilities that the heads give to a run of words."""

    #: The shape is (words, BIO tags).
    tags: np.ndarray
    #: The tag probabilities of each further tagging head, by the head's name.
    layers: dict[str, np.ndarray] = field(default_factory=dict)
    #: The best codes of each word that may be in a mention, by the word's number.
    codes: dict[int, Ranking] = field(default_factory=dict)
    #: The weight of each word's vote in an ensemble, where it votes for O.
    outside_weights: np.ndarray | None = None


@dataclass
class Span:
    """A mention or an entity, by the numbers of its words."""

    words: range
    label: str
    codes: Ranking = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)


class WindowModel(PreTrainedModel):
    """The base of a model that reads windows. A subclass writes `forward`, `score_words`, `decode` and `span_codes`."""

    supports_gradient_checkpointing = True
    _supports_sdpa = True
    # Otherwise the Trainer takes the loss for a sum, and scales it wrongly under gradient accumulation.
    accepts_loss_kwargs = False
    encoder: Any

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A checkpoint gets the file as it was imported, even if it is edited while the model trains.
        with suppress(OSError, TypeError):
            cls.source_code = Path(inspect.getfile(cls)).read_bytes()

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        if config.task is None or config.encoder is None:
            raise error(f"the config has no task or no encoder; start with {type(self).__name__}.from_encoder")
        groups = config.task["codes"]
        self.codes = sorted(stem + ending for group in groups for stem in group["stems"] for ending in group["endings"])
        tags = ["O", *(f"{prefix}-{label}" for label in config.task["labels"] for prefix in "BI")]
        given = {name for name in config.id2label.values() if not name.startswith("LABEL_")}
        # Two unnamed labels are the default of every config.
        if config.num_labels not in (2, len(tags)) or not given <= set(tags):
            raise error(f"{config.name} has the labels {', '.join(tags)}; for others, use from_encoder(..., labels=)")
        config.id2label, config.label2id = dict(enumerate(tags)), {tag: number for number, tag in enumerate(tags)}
        # The stock pipeline logs an error for a class that is not listed here.
        MODEL_FOR_TOKEN_CLASSIFICATION_MAPPING_NAMES[f"codifica-{type(self).__name__}"] = type(self).__name__
        self.tokenizer: Any = None
        self.card: str | None = None
        #: How often the model was put in training mode, which tells codifica that the weights may have changed.
        self.training_rounds = 0

    @classmethod
    def from_encoder(cls, encoder: Any, *, labels: Any = None, codes: Any = None, **config: Any) -> Self:
        """Put new heads on an encoder, by Hub id or folder, for the shared task's labels and codes or for others."""
        return import_codifica("from_encoder").Host.new_model(cls, [encoder], labels, codes, config)

    def encode(self, input_ids: Tensor, attention_mask: Any, word_positions: Any, with_layers: Any = None) -> "Encoded":
        """Return the encoder's state at the first subword of each word.

        Without `word_positions`, the ids are a tokenizer's whole texts, and each token gets the state of its word.
        """
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        with_layers = self.config.output_hidden_states if with_layers is None else with_layers
        if word_positions is None:
            return encode_whole_texts(self, input_ids, mask, with_layers)
        encoded = self.encoder(input_ids=input_ids, attention_mask=mask, output_hidden_states=with_layers)
        rows = torch.arange(len(input_ids), device=input_ids.device)[:, None]
        return Encoded(encoded.last_hidden_state[rows, word_positions.clamp(min=0)], encoded.hidden_states)

    def total_loss(self, logits: Tensor, labels: Tensor | None, *others: Tensor | None) -> tuple[Any, Tensor]:
        """Return the BIO loss plus the other heads' losses, where they have any, and the logits for the output."""
        losses = [loss for loss in others if loss is not None]
        if labels is None:
            # With label smoothing or a loss function, the Trainer keeps `labels` and makes a loss from `logits` alone.
            return None, (CarriedLoss.apply(logits, sum(losses)) if losses and self.training else logits)
        if labels.shape != logits.shape[:-1]:
            raise error("these labels are one a word, so `forward` needs `word_positions`; name it in the signature")
        return cross_entropy(logits, labels) + sum(losses), logits

    def annotate(self, texts: Any, document_type: str | None = None) -> Any:
        """Find and code the mentions of one text or row, or of many: a list gives a list, a stream a stream."""
        if self.host is not None:
            return self.host.annotate(texts, document_type)
        say_once(
            "codifica is not installed, so records lack negation and the other flags, sections, the registry row and "
            "`seen_in_training`, and no floor, calibration or correction applies. Install it for the whole record."
        )
        if isinstance(texts, str | Record) or (isinstance(texts, Mapping) and isinstance(texts.get("text"), str)):
            return annotate_note(self, texts)
        documents = (annotate_note(self, note) for note in table_rows(texts))
        return list(documents) if isinstance(texts, Sized) else documents

    def link(self, terms: Any, top_k: int = 5, labels: Any = None) -> Any:
        """Return the best codes of each bare term. One string gives one list."""
        if self.host is not None:
            return self.host.link(terms, top_k, labels)
        if not isinstance(terms, str):
            return [self.link(term, top_k) for term in terms]
        words = WORD.findall(terms)
        ranking = self.span_codes(score_text(self, words, top_k, code_all=True), range(len(words)))
        return [self.scored_code(code, score) for code, score in ranking[:top_k]]

    def scored_code(self, code: str, score: float) -> "Record":
        return Record(code=code, score=round(score, 6))

    @property
    def host(self) -> Any:
        """The codifica package's pipeline around this model, or None where the package is not installed."""
        if "_host" not in vars(self) and (installed := import_codifica()):
            # Written past `__setattr__`, which would take it for a layer of this model.
            self.__dict__["_host"] = installed.Host(self)
        return vars(self).get("_host")

    @property
    def identity(self) -> str:
        """The records' `model` field: the name and, with codifica, a digest of all that changes predictions."""
        return self.config.name if self.host is None else self.host.identity

    def set_linker(self, linker: Any) -> None:
        """Code the mentions with another model or, given None, with this one's own code heads."""
        import_codifica("set_linker")
        self.host.set_linker(linker)

    def train(self, mode: bool = True) -> Self:
        if mode:
            # Training changes the weights, so the card's scores will no longer hold.
            self.card, self.training_rounds = None, self.training_rounds + 1
        watch_heads(self)
        return super().train(mode)

    def get_input_embeddings(self) -> nn.Module:
        return getattr(self.encoder, "first", self.encoder).get_input_embeddings()

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        encoder = getattr(self.encoder, "first", self.encoder)
        encoder.set_input_embeddings(value)
        # After `resize_token_embeddings`, the stored config must build an encoder of the new size.
        stored = self.config.encoder.get("first", self.config.encoder)
        stored["vocab_size"] = encoder.config.vocab_size = len(value.weight)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = "AutoModel") -> None:
        """Do nothing, since `save_pretrained` always writes the code and the `auto_map`."""

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        """Load the model with its tokenizer and its card. Weights of another class are refused."""
        source, wants_report = str(pretrained_model_name_or_path), kwargs.pop("output_loading_info", False)
        hub = {name: kwargs[name] for name in HUB_ARGUMENTS if name in kwargs}
        model, report = super().from_pretrained(source, *args, output_loading_info=True, **kwargs)
        [saved_as] = model.config.architectures
        if saved_as not in [base.__name__ for base in cls.__mro__] or getattr(model.config, "linker", None):
            raise error(f"{source}: a {cls.__name__} cannot stand for this {saved_as}; load it with that class")
        if report["missing_keys"] and saved_as == cls.__name__:
            raise error(f"{source}: the weight file lacks {min(report['missing_keys'])}")
        fill_unsaved(model, report["missing_keys"])
        model.tokenizer = PreTrainedTokenizerFast.from_pretrained(source, **hub)
        with suppress(OSError):
            model.card = Path(cached_file(source, "README.md", **hub)).read_text(encoding="utf-8")
        return (model, report) if wants_report else model

    def save_pretrained(self, save_directory: Any, is_main_process: bool = True, **kwargs: Any) -> None:
        """Write a folder that loads with `trust_remote_code`: weights, config, tokenizer, card and code."""
        if kwargs.pop("push_to_hub", False):
            raise error("save the model, then call its push_to_hub, which uploads every file")
        if not is_main_process:
            return
        if getattr(self.config, "linker", None):
            return self.host.save_pretrained(save_directory)
        folder = Path(save_directory)
        folder.mkdir(parents=True, exist_ok=True)
        if self.host is None:
            custom_object_save(self.config, folder)
            custom_object_save(self, folder)
            classes = type(self.config), type(self)
            config_class, model_class = (f"{cls.__module__.rpartition('.')[2]}.{cls.__name__}" for cls in classes)
        else:
            config_class, model_class = self.host.save_code(folder)
        models = dict.fromkeys(("AutoModel", "AutoModelForTokenClassification"), model_class)
        self.config.auto_map = {"AutoConfig": config_class, **models}
        pipeline = {"impl": f"{Path(__file__).stem}.CodingPipeline", "pt": ["AutoModel"]}
        self.config.custom_pipelines = {"clinical-coding": pipeline}
        # Else transformers would save the config's file again, and name it in `auto_map`.
        self.config._auto_class, self.config.format_version = None, type(self.config).format_version
        super().save_pretrained(folder, **kwargs)
        self.tokenizer.save_pretrained(folder)
        card = self.card or (BARE_CARD if self.host is None else self.host.default_card())
        (folder / "README.md").write_bytes(card.encode())
        for path in folder.glob("*.safetensors"):
            # safetensors writes files that only their owner can read.
            shutil.copymode(folder / "config.json", path)

    def push_to_hub(
        self, repo_id: str, *, private: bool | None = None, token: Any = None, tags: Any = (), **kwargs: Any
    ) -> Any:
        """Upload the whole folder, to a private repository unless `private=False`. `kwargs` go to `upload_folder`."""
        hub = HfApi(token=token)
        repo_id = hub.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
        if private is not False and not hub.model_info(repo_id).private:
            raise error(f"{repo_id} is public; choose another repository, or say so with private=False")
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder, max_shard_size=kwargs.pop("max_shard_size", "50GB"))
            card = ModelCard.load(Path(folder, "README.md"))
            tags = [tags] if isinstance(tags, str) else tags or ()
            card.data.tags = list(dict.fromkeys([*(card.data.tags or ()), *(self.model_tags or ()), *tags]))
            card.save(Path(folder, "README.md"))
            return hub.upload_folder(repo_id=repo_id, folder_path=folder, **kwargs)


class JointModel(WindowModel):
    """One encoder under BIO heads for NER, CLASS and any entities, and a classifier for each node of the code tree."""

    config_class: Any = JointConfig

    def __init__(self, config: JointConfig) -> None:
        super().__init__(config)
        task = self.config.task
        #: The labels of each BIO head after NER's, by its name.
        self.layers = dict(sorted(task["attributes"].items())) | {entity: [entity] for entity in task["entities"]}
        self.tree = CodeTree(self.codes)

        self.encoder = encoder_from_config(self.config.encoder)
        size = self.encoder.config.hidden_size
        self.dropout = nn.Dropout(config.dropout)
        self.tag_head = nn.Linear(size, config.num_labels)
        self.layer_heads = nn.ModuleList(nn.Linear(size, 1 + 2 * len(labels)) for labels in self.layers.values())
        # Some 800 small classifiers are one matrix product.
        self.code_heads = nn.ModuleDict({"choices": nn.Linear(size, len(self.tree.owners))})
        self.post_init()

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        word_positions: Tensor | None = None,
        labels: Tensor | None = None,
        layer_targets: Tensor | None = None,
        code_targets: Tensor | None = None,
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
        **unused: Any,
    ) -> Any:
        """Compute every head, and the sum of their cross-entropies, for a `WindowCollator`'s batch.

        `word_positions` has the place of each word's first subword. `labels` has each word's NER tag, `layer_targets`
        its other tags, and `code_targets` the number of its code, with -100 for the words of the context. A
        tokenizer's batch of whole texts will do too: `logits` and `labels` are then one a token, for NER alone.
        """
        encoded = self.encode(input_ids, attention_mask, word_positions, output_hidden_states)
        states = self.dropout(encoded.states)
        logits = self.tag_head(states)
        layer_logits = code_logits = layer_loss = code_loss = None
        if word_positions is None:
            logits = encoded.as_token_logits(logits)
        else:
            layer_logits = tuple(head(states) for head in self.layer_heads)
            code_logits = self.code_heads["choices"](states)
            if layer_targets is not None and code_targets is not None:
                layer_loss = torch.stack([*map(cross_entropy, layer_logits, layer_targets.unbind(-1))]).sum()
                # NER alone decides the spans, so only the words of a mention have a code to learn.
                is_coded, word_count = code_targets[..., 0] != IGNORED, (layer_targets[..., 0] != IGNORED).sum()
                code_loss = self.tree.loss(code_logits[is_coded], code_targets[is_coded][:, 0]) / word_count
        loss, logits = self.total_loss(logits, labels, layer_loss, code_loss)
        output = JointOutput(loss, logits, layer_logits, code_logits, encoded.hidden_states)
        return output.to_tuple() if return_dict is False else output

    def score_words(self, output: Any, is_own: Tensor, must_code: Tensor, top_k: int) -> WordScores:
        """Turn a batch's output into probabilities for the words that `is_own` picks, which are not context.

        The words that `must_code` picks among them get codes even if they seem to be in no mention.
        """
        tags, *layers = (logits[is_own].float().softmax(-1) for logits in (output.logits, *output.layer_logits))
        coded = ((tags[:, OUTSIDE] < 1 - LEAST_PROBABILITY) | must_code).nonzero()[:, 0]
        choices = self.tree.log_probabilities(output.code_logits[is_own.nonzero()[coded].unbind(1)]).cpu().numpy()
        return WordScores(
            tags.cpu().numpy(),
            {name: layer.cpu().numpy() for name, layer in zip(self.layers, layers, strict=True)},
            {word: self.tree.ranking(row, top_k) for word, row in zip(coded.tolist(), choices, strict=True)},
        )

    def span_codes(self, scores: WordScores, words: range) -> Ranking:
        """Rank a mention's codes by their mean probability over its words."""
        return mean_ranking((scores.codes.get(word, []) for word in words), len(words))

    def decode(self, scores: WordScores) -> list[Span]:
        """Read a whole text's coded mentions, and then its entities, off its words' scores."""
        task, constrained = self.config.task, self.config.constrained
        spans = []
        for words, label in bio_spans(scores.tags, task["labels"], constrained):
            spans.append(Span(words, label, self.span_codes(scores, words)))
            # CLASS has the spans of NER, and the value whose B and I tags have the most probability in each.
            for name, values in task["attributes"].items():
                totals = scores.layers[name][words, 1:].sum(0).reshape(-1, 2).sum(1)
                spans[-1].attributes[name] = values[totals.argmax()]
        for entity in task["entities"]:
            spans += [Span(words, entity) for words, _ in bio_spans(scores.layers[entity], [entity], constrained)]
        return spans

    def scored_code(self, code: str, score: float) -> "Record":
        return Record(code=code, score=round(score, 6), isco_group=isco_group(code))


def isco_group(code: str) -> str | None:
    """Return the ISCO group of an ESCO code, and None for SNOMED CT. The official list drops the zero of 0310.2."""
    group, dot, _ = code.partition(".")
    return None if code.startswith("SCTID") else group.zfill(4) if dot else group


def code_path(code: str) -> tuple[str, ...]:
    """Return the nodes down to a code, such as 2, 22, 221, 2211 and 2211.1. SNOMED CT is one flat branch."""
    if (group := isco_group(code)) is None:
        return "SCTID", code
    levels = code.split(".")
    groups = (group[:length] for length in range(1, len(group) + 1))
    return *groups, *(".".join(levels[:depth]) for depth in range(2, len(levels) + 1))


class CodeTree:
    """The tree of the codes. Each node that has children is a classifier, which chooses one of them or OUT.

    All their choices lie in one row: the OUT of each classifier, and then the step into each node but the root.
    """

    def __init__(self, codes: Sequence[str]) -> None:
        paths = [code_path(code) for code in codes]
        nodes = sorted({path[:depth] for path in paths for depth in range(1, len(path) + 1)})
        classifiers = {node: number for number, node in enumerate(sorted({node[:-1] for node in nodes}))}
        steps = {node: len(classifiers) + number for number, node in enumerate(nodes)}
        self.codes, self.classifier_count = codes, len(classifiers)
        #: For each choice: the classifier that makes it, and the classifier that it leads to, or -1.
        self.owners = np.array([*classifiers.values(), *(classifiers[node[:-1]] for node in nodes)])
        self.leads_to = np.array([-1] * len(classifiers) + [classifiers.get(node, -1) for node in nodes])
        #: For each code, the choices that lead to it, filled with -1. A code that has children ends in its own OUT.
        self.routes = np.full((len(paths), max(map(len, paths)) + 1), -1)
        #: For each choice, the code that it ends, or -1.
        self.ends = np.full(len(self.owners), -1)
        for number, path in enumerate(paths):
            route = [steps[path[:depth]] for depth in range(1, len(path) + 1)]
            route += [classifiers[path]] if path in classifiers else []
            self.routes[number, : len(route)], self.ends[route[-1]] = route, number

    def log_probabilities(self, logits: Tensor) -> Tensor:
        """Take a softmax over the choices of each classifier."""
        logits = logits.float()
        owners = torch.as_tensor(self.owners, device=logits.device).expand_as(logits)
        zeros = logits.new_zeros(len(logits), self.classifier_count)
        logits = logits - zeros.scatter_reduce(1, owners, logits.detach(), "amax", include_self=False).gather(1, owners)
        return logits - zeros.scatter_add(1, owners, logits.exp()).log().gather(1, owners)

    def loss(self, logits: Tensor, code_numbers: Tensor) -> Tensor:
        """Sum the cross-entropies of all the classifiers. Those that are not on a word's route must say OUT."""
        routes = self.routes[code_numbers.cpu().numpy()]
        targets = np.tile(np.arange(self.classifier_count), (len(routes), 1))
        words, steps = np.nonzero(routes >= 0)
        targets[words, self.owners[routes[words, steps]]] = routes[words, steps]
        return -self.log_probabilities(logits).gather(1, torch.as_tensor(targets, device=logits.device)).sum()

    def ranking(self, log_probabilities: np.ndarray, top_k: int) -> Ranking:
        """Rank one word's codes: the one that the best choices lead to from the root, and then the likeliest routes."""
        # A node that is no valid code cannot say OUT.
        usable = np.where((self.ends >= 0) | (self.leads_to >= 0), log_probabilities, -np.inf)
        classifier = 0
        while classifier >= 0:
            choice = np.where(self.owners == classifier, usable, -np.inf).argmax()
            classifier = self.leads_to[choice]
        # The appended zero is what a route's filling of -1 reads.
        probabilities, reached = np.exp(np.append(log_probabilities, 0)[self.routes].sum(1)), self.ends[choice]
        winner = self.codes[reached], float(probabilities[reached])
        return winner_first(winner, top_ranking(self.codes, probabilities, top_k))[:top_k]


# Copied from modeling_cantemist.py, to the end of the file.
# ---- Layers and losses ----


def encoder_from_config(config: Mapping[str, Any]) -> Any:
    """Build an encoder with fresh weights. No head reads its sentence pooler, so that is neither stored nor trained."""
    settings = {name: value for name, value in config.items() if name != "dtype"}
    if settings["model_type"].startswith("codifica"):
        raise error("this checkpoint has one of codifica's own encoders; open it with codifica.load")
    encoder = AutoModel.from_config(AutoConfig.for_model(**settings), trust_remote_code=False)
    if isinstance(getattr(encoder, "pooler", None), nn.Module) and not hasattr(encoder, "pooler_activation"):
        encoder.pooler = None
    return encoder


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean over the words that have a target. Context and padding have -100, which masks them out."""
    total = F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), ignore_index=IGNORED, reduction="sum")
    return total / (targets != IGNORED).sum().clamp(min=1)


def watch_heads(model: nn.Module) -> None:
    """Warn of the heads that no backward pass has reached, once one has reached the others."""
    heads = {name: tensor for name, tensor in model.named_parameters() if tensor.requires_grad}
    heads = {name: tensor for name, tensor in heads.items() if not name.startswith(("encoder.", "linker."))}
    for tensor in heads.values():
        if not hasattr(tensor, "has_learned"):
            tensor.register_post_accumulate_grad_hook(lambda learner: setattr(learner, "has_learned", True))
    idle = [name for name, tensor in heads.items() if not vars(tensor).setdefault("has_learned", False)]
    if 0 < len(idle) < len(heads):
        names = ", ".join(dict.fromkeys(name.partition(".")[0] for name in idle))
        say_once(f"these layers are not learning, because the loss does not depend on them: {names}")


class CarriedLoss(torch.autograd.Function):
    """An identity on the logits. Whatever loss is made from them, its backward pass also minimises `loss`."""

    @staticmethod
    def forward(context: Any, logits: Tensor, loss: Tensor) -> Tensor:
        device = logits.device.type
        if torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device) == torch.float16:
            raise error("fp16 would scale the BIO loss and not the other heads'; use bf16, or the model's own loss")
        return logits.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, torch.ones((), device=gradient.device)


# ---- From scores to spans and codes ----


def bio_spans(probabilities: np.ndarray, labels: Sequence[str], constrained: bool) -> list[tuple[range, str]]:
    """Read the spans of a head whose tags are O, and then B and I of each label. A stray I opens a span."""
    tags = likeliest_valid_tags(probabilities) if constrained else probabilities.argmax(-1)
    spans: list[tuple[range, str]] = []
    for word in np.flatnonzero(tags).tolist():
        label, is_inside = labels[(tags[word] - 1) // 2], tags[word] % 2 == 0
        continues = is_inside and spans and spans[-1][0].stop == word and spans[-1][1] == label
        start = spans.pop()[0].start if continues else word
        spans.append((range(start, word + 1), label))
    return spans


def likeliest_valid_tags(probabilities: np.ndarray) -> np.ndarray:
    """Find by Viterbi's algorithm the likeliest tags in which each I follows a B or an I of its own label."""
    before, after = np.indices(probabilities.shape[1:] * 2)
    penalties = np.where((after % 2 == 1) | (after == OUTSIDE) | (before == after) | (before == after - 1), 0, -np.inf)
    tags = np.full(len(probabilities), OUTSIDE)
    may_be_inside = probabilities[:, OUTSIDE] < 1 - LEAST_PROBABILITY
    for start, stop in np.flatnonzero(np.diff(may_be_inside, prepend=False, append=False)).reshape(-1, 2):
        scores = np.log(probabilities[start:stop] + 1e-12)
        best, sources = penalties[OUTSIDE] + scores[0], []
        for word_scores in scores[1:]:
            sources.append((best[:, None] + penalties).argmax(0))
            best = (best[:, None] + penalties).max(0) + word_scores
        tags[stop - 1] = best.argmax()
        for word in range(stop - 2, start - 1, -1):
            tags[word] = sources[word - start][tags[word + 1]]
    return tags


def top_ranking(names: Sequence[str], probabilities: np.ndarray, top_k: int) -> Ranking:
    best = torch.as_tensor(probabilities).topk(min(top_k, len(names)))
    return [(names[index], score) for index, score in zip(best.indices.tolist(), best.values.tolist(), strict=True)]


def mean_ranking(rankings: Iterable[Ranking], word_count: int) -> Ranking:
    totals: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for code, probability in ranking:
            totals[code] += probability
    return sorted(((code, total / word_count) for code, total in totals.items()), key=lambda item: -item[1])


def winner_first(winner: tuple[str, float], others: Ranking) -> Ranking:
    """Put first a code that another rule has chosen. No other code may then outscore it."""
    return [winner, *((code, min(score, winner[1])) for code, score in others if code != winner[0])]


# ---- From texts to words and windows ----

#: A word is a run of letters, a run of digits, or one other visible character.
WORD = re.compile(r"(?:[^\W\d_][\u0300-\u036f]*)+|\d+|[^\s\x00-\x1f\x7f-\x9f\xad\u200b-\u200f\u2060\ufeff]")
#: The end of a heading or list item that has no full stop. The model learned with one there.
LINE_END = r"(?<=[^\s.,:;])(?=[ \t]*\r?\n(?:[ \t\r]*\n\s*\S|[ \t]*[^\sa-zá-ü(,.;:)]))"
#: The tokens with which SentencePiece and byte-level BPE write a space.
SPACES = ("▁", "Ġ")
LONGEST_WORD = 48


class Window(NamedTuple):
    #: The window's subwords with their context. Padding is -1.
    input_ids: list[int]
    #: Where each word begins, the context's words included.
    word_positions: list[int]
    #: The words that the window predicts, as a slice of `word_positions`.
    own_words: slice


def special_ids(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Return the ids that open and close every sequence, such as [CLS] and [SEP]."""
    probe = tokenizer("?", return_special_tokens_mask=True)
    ordinary = [place for place, is_special in enumerate(probe.special_tokens_mask) if not is_special]
    return probe.input_ids[: ordinary[0]], probe.input_ids[ordinary[-1] + 1 :]


def cut_windows(model: WindowModel, words: Sequence[Sequence[int]]) -> Iterator[Window]:
    """Cut a text, given as each word's subword ids. Every word is predicted by the window in which it begins."""
    size, context, (opening, closing) = model.config.window, model.config.context, special_ids(model.tokenizer)
    ids, firsts = [subword for word in words for subword in word], np.cumsum([0, *map(len, words)])[:-1]
    for start in range(0, len(ids), size):
        low, high = max(start - context, 0), start + size + context
        first_seen, first_own, after_own, after_seen = firsts.searchsorted([low, start, start + size, high]).tolist()
        if first_own < after_own:
            before = opening + [-1] * (context - (firsts[first_own] - low) if model.config.padded else 0)
            positions = (firsts[first_seen:after_seen] - low + len(before)).tolist()
            own_words = slice(first_own - first_seen, after_own - first_seen)
            yield Window(before + ids[low:high] + closing, positions, own_words)


def as_batch(windows: Sequence[Window], device: torch.device) -> dict[str, Tensor]:
    ids = pad_sequence([torch.tensor(window.input_ids) for window in windows], True, -1).to(device)
    positions = pad_sequence([torch.tensor(window.word_positions) for window in windows], True, -1).to(device)
    return {"input_ids": ids.clamp(min=0), "attention_mask": (ids >= 0).long(), "word_positions": positions}


@torch.no_grad()
def score_text(model: WindowModel, words: Sequence[str], top_k: int = 5, code_all: bool = False) -> WordScores:
    """Run the model over a text's windows, and join their scores."""
    if not words:
        return WordScores(np.zeros((0, model.config.num_labels)))
    encodings = model.tokenizer([word[:LONGEST_WORD] for word in words], add_special_tokens=False).encodings
    subwords = [
        [id for id, token in zip(encoding.ids, encoding.tokens, strict=True) if token not in SPACES]
        or [model.tokenizer.pad_token_id]
        for encoding in encodings
    ]
    windows, parts, was_training = cut_windows(model, subwords), [], model.training
    try:
        model.eval()
        while batch := list(islice(windows, model.config.batch_size)):
            inputs = as_batch(batch, model.device)
            is_own = torch.zeros_like(inputs["word_positions"], dtype=torch.bool)
            for row, window in zip(is_own, batch, strict=True):
                row[window.own_words] = True
            parts.append(model.score_words(model(**inputs), is_own, is_own[is_own] & code_all, top_k))
    finally:
        model.train(was_training)
    firsts = np.cumsum([0, *(len(part.tags) for part in parts)]).tolist()
    return WordScores(
        np.concatenate([part.tags for part in parts]),
        {name: np.concatenate([part.layers[name] for part in parts]) for name in parts[0].layers},
        {first + word: codes for first, part in zip(firsts, parts, strict=False) for word, codes in part.codes.items()},
    )


class Encoded(NamedTuple):
    """The state of each word, or of each token's word, with every layer's states if they were asked for."""

    states: Tensor
    hidden_states: tuple[Tensor, ...] | None
    #: For a batch of whole texts, each token's place in its word, or -1 for a special token or padding.
    places: Any = None

    def as_token_logits(self, logits: Tensor) -> Tensor:
        """Return log-probabilities in which a word's later subwords continue its span, and special tokens are O."""
        unlikely = -20.0  # Finite, so that any labels give a finite loss.
        by_word = logits.float().log_softmax(-1)
        begin, inside = by_word[..., 1::2], by_word[..., 2::2]
        continuing = torch.stack([begin + unlikely, inside.logaddexp(begin)], -1).flatten(-2)
        by_token = by_word.where(self.places[..., None] == 0, torch.cat([by_word[..., :1], continuing], -1))
        outside = F.pad(by_word.new_zeros(1), (0, logits.shape[-1] - 1), value=unlikely)
        return by_token.where(self.places[..., None] >= 0, outside)


def encode_whole_texts(model: WindowModel, input_ids: Tensor, attention_mask: Tensor, with_layers: bool) -> Encoded:
    """Find the words in a tokenizer's batch, encode them in windows, and give each token its states."""
    tokenizer, windows = model.tokenizer, list[Window]()
    prefix = getattr(tokenizer.backend_tokenizer.model, "continuing_subword_prefix", None)
    special = {id for ids in special_ids(tokenizer) for id in ids}
    # For each token: its window, its word's position there, its own position, and its place in the word.
    lookup = np.zeros((*input_ids.shape, 4), np.int64)
    for text, (ids, mask) in enumerate(zip(input_ids.long().tolist(), attention_mask.tolist(), strict=True)):
        tokens = [token or "" for token in tokenizer.convert_ids_to_tokens(ids)]
        ordinary = [index for index, id in enumerate(ids) if mask[index] and id not in special]
        words: list[list[int]] = []
        for index in ordinary:
            opens = not tokens[index].startswith(prefix) if prefix else tokens[index].startswith(SPACES)
            if not words or words[-1][-1] != index - 1 or (opens and tokens[index - 1] not in SPACES):
                words.append([])
            words[-1].append(index)
        subwords = [[ids[index] for index in word if tokens[index] not in SPACES] or [ids[word[0]]] for word in words]
        lookup[text], remaining = (len(windows), 0, 0, -1), iter(words)
        # An encoder needs something to read, also for an empty text.
        for window in cut_windows(model, subwords or [[0]]):
            for first, word in zip(window.word_positions[window.own_words], remaining, strict=False):
                for place, index in enumerate(word):
                    position = first + max(place - (tokens[word[0]] in SPACES), 0)
                    lookup[text, index] = len(windows), first, min(position, len(window.input_ids) - 1), place
            windows.append(window)
        closing = words[-1][-1] + 1 if words else 1
        lookup[text, closing:] = len(windows) - 1, 0, len(windows[-1].input_ids) - 1, -1
    window_ids, window_mask, _ = as_batch(windows, input_ids.device).values()
    encoded = model.encoder(input_ids=window_ids, attention_mask=window_mask, output_hidden_states=with_layers)
    rows, firsts, positions, places = torch.as_tensor(lookup, device=input_ids.device).unbind(-1)
    layers = tuple(layer[rows, positions] for layer in encoded.hidden_states) if with_layers else None
    return Encoded(encoded.last_hidden_state[rows, firsts], layers, places)


# ---- Records, where codifica is not installed ----


class Record(SimpleNamespace):
    """A document, a mention or a scored code, with the fields that these have in codifica."""

    code = score = description = isco_group = cast(Any, None)

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if value is not None}
        return fields | {name: [*map(Record.to_dict, value)] for name, value in fields.items() if type(value) is list}


def table_rows(notes: Any) -> Iterable[Any]:
    """Return the rows of a DataFrame or of a dict of columns, and any other iterable as it is."""
    if not (isinstance(notes, Mapping) or hasattr(notes, "columns")):
        return notes
    return (dict(zip(notes, cells, strict=True)) for cells in zip(*(notes[name] for name in notes), strict=True))


def annotate_note(model: WindowModel, note: Any) -> Record:
    """Annotate a text, a document, or a row with a `text`. The result keeps the id and the row's plain cells."""
    if isinstance(note, Record):
        note = {**note.columns, "id": note.id, "text": note.text}
    row = dict(note) if isinstance(note, Mapping) else {"text": note}
    note_id, text = row.pop("id", ""), row.pop("text", None)
    if not isinstance(text, str):
        raise error("expected a text, or a row whose `text` is a string")
    words = list(re.finditer(f"{LINE_END}|{WORD.pattern}", text))
    scores = score_text(model, [word[0] or "." for word in words])
    for tags in (scores.tags, *scores.layers.values()):
        # No span runs over a full stop that was added.
        tags[[number for number, word in enumerate(words) if not word[0]]] = np.eye(tags.shape[1])[OUTSIDE]
    mentions, entities = list[Record](), list[Record]()
    spans = model.decode(scores) if words else []
    for span in spans:
        start, end = words[span.words[0]].start(), words[span.words[-1]].end()
        best, *others = [model.scored_code(code, score) for code, score in span.codes[:4]] or [Record()]
        mention = Record(start=start, end=end, text=text[start:end], label=span.label, **vars(best))
        mention.attributes, mention.alternatives = span.attributes, others
        (entities if span.label in model.config.task["entities"] else mentions).append(mention)
    # Each code keeps the score of its best mention.
    scored = dict(sorted((mention.code, mention.score) for mention in mentions if mention.code))
    codes = [model.scored_code(code, scored[code]) for code in sorted(scored, key=lambda code: -scored[code])]
    columns = {key: cell for key, cell in row.items() if isinstance(cell, str) or not isinstance(cell, Iterable)}
    annotations = {"mentions": mentions, "codes": codes, "entities": entities}
    return Record(id=str(note_id), model=model.identity, text=text, **annotations, columns=columns)


class CodingPipeline(TransformersPipeline):
    """The class behind `transformers.pipeline` for a checkpoint, which gives each text's record."""

    # The model has its own tokenizer.
    _load_tokenizer = _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def _sanitize_parameters(self, **parameters: Any) -> tuple[dict, dict, dict]:
        return {}, {}, {}

    def preprocess(self, input_: Any, **parameters: Any) -> dict[str, Any]:
        return {"text": input_}

    def _forward(self, input_tensors: dict[str, Any], **parameters: Any) -> Any:
        return {"documents": self.model.annotate(input_tensors["text"])}

    def postprocess(self, model_outputs: Any, **parameters: Any) -> Any:
        result = model_outputs["documents"]
        return result.to_dict() if hasattr(result, "to_dict") else [document.to_dict() for document in result]

    def get_iterator(self, inputs: Iterable[Any], num_workers: int, batch_size: int, *parameters: Any) -> Iterator[Any]:
        """Annotate `batch_size` texts at a time. They need no collating, because the model pads its own windows."""
        texts = iter(inputs)
        while batch := list(islice(texts, batch_size)):
            yield from self.postprocess(self._forward(self.preprocess(batch)))


# ---- Checkpoints, and the codifica package ----

HUB_ARGUMENTS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")
BARE_CARD = "---\nlanguage: [es]\nlibrary_name: transformers\ntags: [codifica, clinical, custom_code]\n---\n"


def fill_unsaved(model: nn.Module, missing: Iterable[str]) -> None:
    """Give the tensors that a checkpoint lacks their values from `__init__`. transformers leaves them arbitrary."""
    buffers = {name for name, _ in model.named_buffers() if not name.startswith("encoder.")}
    if names := {*missing, *(buffers - model.state_dict().keys())}:
        fresh = type(model)(model.config)
        for name in names:
            attrgetter(name)(model).data.copy_(attrgetter(name)(fresh))


def import_codifica(needed_by: str | None = None) -> Any:
    """Return the codifica package. If it is not installed, return None, or refuse the call that it is `needed_by`."""
    with suppress(ImportError):
        installed = import_module("codifica")
        # An older release cannot host this file's models.
        if "Host" in dir(installed):
            return installed
    if needed_by:
        raise ValueError(f"{needed_by} needs the codifica package, which is not installed")


def error(message: str) -> ValueError:
    """Return a `CodificaError` where the package is installed, and otherwise a plain `ValueError`."""
    return getattr(import_codifica(), "CodificaError", ValueError)(message)


@cache
def say_once(message: str) -> None:
    logging.getLogger("codifica").warning(message)


if __package__:
    # transformers does not bind a checkpoint's module to its package, where `Dataset.map` looks for its classes.
    setattr(import_module(__package__), Path(__file__).stem, sys.modules[__name__])
