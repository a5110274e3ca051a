"""The CANTEMIST paper's baseline model: section 2.2, and figure 3 without expert B.

    [CLS] Sar ##coma de Ewing con ... [SEP]      context (100) + window (300) + context (100)
                      |
                   encoder
                      |
                   dropout
          +-------+---+---+-------+
         BIO     3Ds      4D     BGH             four linear layers, read at each word's first subword
          B      926      0      /3              -> B-9260/3

A word is outside every mention if any code head says O (section 2.3, `runtime/code_axes.py`).
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional as F

from codifica.core.errors import CodificaError
from codifica.core.schemes import infer_scheme
from codifica.core.task import Task
from codifica.models.axis_heads import IGNORED, AxisHeads
from codifica.models.configuration import TaggerConfig, nested
from codifica.models.pretrained import check_window_fits, load_encoder
from codifica.models.tagger import Tagger
from codifica.runtime.locating import locate


class MultiHeadConfig(TaggerConfig):
    """Its defaults are the paper's."""

    model_type = "codifica-multihead"

    padded: bool = True
    whole_labels: bool = True


class MultiHeadModel(Tagger):
    """One encoder under four heads: the BIO tag, and the three pieces of an ICD-O-3 code."""

    config_class: ClassVar[Any] = MultiHeadConfig
    code_heads: AxisHeads

    def __init__(self, config: MultiHeadConfig) -> None:
        super().__init__(config)
        if not has_paper_heads(vars(config), self.task):
            raise CodificaError(f"a {type(self).__name__} has the paper's heads alone; for others, use a Tagger")

    @classmethod
    def from_encoder(
        cls,
        encoder: str | os.PathLike[str],
        *,
        labels: Sequence[str] | None = None,
        codes: Sequence[str] | None = None,
        **config: Any,
    ) -> Self:
        """New heads over a pretrained encoder, by Hub id or folder. `config` sets fields such as `window`.

        The labels and the valid codes are CANTEMIST's, unless others are given.
        """
        return cls._over(*load_encoder(encoder), labels, codes, config)

    @classmethod
    def _over(
        cls,
        encoder: Any,
        tokenizer: Tokenizer,
        labels: Sequence[str] | None,
        codes: Sequence[str] | None,
        config: dict[str, Any],
    ) -> Self:
        if unknown := sorted(config.keys() - vars(cls.config_class()).keys()):
            raise CodificaError(f"{cls.config_class.__name__} has no field {unknown[0]}")
        task = Task.from_dict(locate("cantemist")[1]["task"])
        if labels is not None:
            task = replace(task, name="custom", labels=sorted(set(labels)))
        if codes is not None:
            scheme = infer_scheme(codes)
            name = task.name if scheme is task.scheme else "custom"
            task = replace(task, name=name, scheme=scheme, codes=sorted(filter(scheme.fits, set(codes))))
        if not task.labels or not task.codes:
            raise CodificaError("a model needs at least one label and one code")
        model = cls(cls.config_class(task=task.to_dict(), encoder=nested(encoder.config), **config))
        model.encoder = encoder
        model.set_tokenizer(tokenizer)
        check_window_fits(model)
        return model

    def head_logits(self, states: Tensor) -> list[Tensor]:
        """BIO, then 3Ds, 4D and BGH, in each of which class 0 is O."""
        return [head(states).float() for head in (self.tag_head, *self.code_heads.classifiers)]

    def _loss(
        self,
        states: Tensor,
        labels: Tensor,
        layer_targets: Tensor | None,
        code_targets: Tensor | None,
        soft_tags: Tensor | None,
    ) -> Tensor:
        """The sum of the four cross-entropies, over the words of the window and not those of its context."""
        own = labels != IGNORED
        targets = [labels[own], *(() if code_targets is None else code_targets[own].unbind(1))]
        heads = zip(self.head_logits(states[own]), targets, strict=False)
        return torch.stack([F.cross_entropy(*head, reduction="sum") for head in heads]).sum() / own.sum()


def has_paper_heads(config: Mapping[str, Any], task: Task) -> bool:
    settings = config["tags"], config["code_heads"], config["crf"], config["sentences"]
    return settings == ("bio", "axes", False, False) and not task.attributes and not task.entities
