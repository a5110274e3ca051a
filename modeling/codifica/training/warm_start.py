"""Starting from a trained model, whose labels and codes may differ from the new task's."""

import torch

from codifica.models.heads import AxisHeads
from codifica.models.ngram_linker import NgramLinker
from codifica.models.tagger import Tagger


def _copy_rows(new: torch.Tensor, new_names: list[object], old: torch.Tensor, old_names: list[object]) -> None:
    rows = {name: row for row, name in enumerate(old_names)}
    shared = [(row, rows[name]) for row, name in enumerate(new_names) if name in rows]
    new[[row for row, _ in shared]] = old[[row for _, row in shared]]


def _copy_outputs(new: torch.nn.Module, new_names: list[object], old: torch.nn.Module, old_names: list[object]) -> None:
    for its_new, its_old in zip(new.parameters(), old.parameters(), strict=True):
        _copy_rows(its_new, new_names, its_old, old_names)


@torch.no_grad()
def inherit_heads(tagger: Tagger, base: Tagger) -> None:
    """Each output that the two share keeps its weights. New labels and codes start afresh."""
    tags, old_tags = list(tagger.tag_set.tags), list(base.tag_set.tags)
    _copy_outputs(tagger.tag_head, [*tags], base.tag_head, [*old_tags])
    if tagger.crf is not None and base.crf is not None:
        shared = [tag for tag in tags if tag in old_tags]
        new, old = torch.tensor([*map(tags.index, shared)]), torch.tensor([*map(old_tags.index, shared)])
        tagger.crf.transitions[new[:, None], new] = base.crf.transitions[old[:, None], old]
    old_heads = dict(zip(base.layers, base.layer_heads, strict=True))
    for (name, layer), head in zip(tagger.layers.items(), tagger.layer_heads, strict=True):
        if name in old_heads:
            _copy_outputs(head, [*layer.tags], old_heads[name], [*base.layers[name].tags])
    heads, base_heads = tagger.code_heads, base.code_heads
    if heads is None or type(heads) is not type(base_heads) or tagger.task.scheme is not base.task.scheme:
        return
    if isinstance(heads, AxisHeads) and isinstance(base_heads, AxisHeads):
        for axis, (head, old_head) in enumerate(zip(heads.classifiers, base_heads.classifiers, strict=True)):
            _copy_outputs(head, [None, *heads.axes.values[axis]], old_head, [None, *base_heads.axes.values[axis]])
    elif base_heads is not None and tagger.task.codes == base.task.codes:
        heads.load_state_dict(base_heads.state_dict())


def inherit_reranker(tagger: Tagger, base: Tagger) -> None:
    """With the floors that were fitted over it. It knows nothing of a new label."""
    if base.reranker is not None and (tagger.task.labels, tagger.task.overlaps) == (
        base.task.labels,
        base.task.overlaps,
    ):
        tagger.reranker = base.reranker
        for name in ("reranker", "span_floor", "score_floor"):
            setattr(tagger.config, name, getattr(base.config, name))


@torch.no_grad()
def inherit_linker(linker: NgramLinker, base: NgramLinker) -> None:
    linker.feature_vectors.copy_(base.feature_vectors)
    _copy_rows(linker.node_vectors, [*linker.nodes], base.node_vectors, [*base.nodes])
    classes = [[(axis, v) for axis, values in enumerate(its.axes.values) for v in values] for its in (linker, base)]
    _copy_rows(linker.bias, [*classes[0]], base.bias, [*classes[1]])
