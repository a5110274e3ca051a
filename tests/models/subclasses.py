"""Subclasses as a researcher would write them."""

import torch
from torch import nn

import codifica


class DeeperHead(codifica.MultiHeadModel):
    def __init__(self, config):
        super().__init__(config)
        size = self.encoder.config.hidden_size
        self.tag_head = nn.Sequential(nn.Linear(size, size), nn.Tanh(), nn.Linear(size, config.num_labels))
        self.post_init()


class Silent:
    """Its `forward` finds nothing, whatever its layers say."""

    def forward(self, input_ids, attention_mask=None, word_positions=None, **others):
        output = super().forward(input_ids, attention_mask, word_positions, **others)
        output.logits = output.logits + 1000 * (torch.arange(output.logits.shape[-1]) == 0)
        return output


class SilentMultiHead(Silent, codifica.MultiHeadModel):
    pass


class SilentJoint(Silent, codifica.JointModel):
    pass


class SilentTagger(Silent, codifica.Tagger):
    pass


class FirstWordOnly(codifica.MultiHeadModel):
    def decode(self, scores):
        spans = super().decode(scores)
        for span in spans:
            span.words, span.codes = span.words[:1], [("8000/3", 0.5)]
        return spans


class Weighted(codifica.MultiHeadModel):
    def __init__(self, config):
        super().__init__(config)
        self.scale = nn.Parameter(torch.full((4,), 2.0))
        self.register_buffer("class_weights", torch.tensor([1.0, 5.0, 5.0]), persistent=False)
