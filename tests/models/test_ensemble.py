import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import codifica
from codifica.core.task import TASKS
from codifica.models.base import Annotator
from codifica.models.configuration import AnnotatorConfig
from codifica.pipeline.analysis import WordScores
from tests import invented
from tests.stored_answers import holds


class Voter(Annotator):
    """Says the same of every word."""

    def __init__(self, code, probability, inside=1.0, linked=()):
        super().__init__(AnnotatorConfig(task=TASKS["cantemist"].to_dict()))
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.ballot, self.inside, self.linked = [(code, probability)] if code else [], inside, list(linked)

    def score_words(self, texts, coded, top_k):
        tags = np.array([[1 - self.inside, self.inside, 0]], np.float32)
        return [WordScores(tags, codes={0: self.ballot}) for _ in texts]

    def span_linker(self):
        return SimpleNamespace(reads_context=False, rank_codes=lambda queries, top_k: [self.linked for _ in queries])


def verdict(*members):
    return [(mention.code, mention.score) for mention in codifica.ensemble(members).annotate("tumor").mentions]


def test_one_sure_vote_outweighs_two_unsure_ones():
    assert verdict(Voter("8140/3", 0.9), Voter("8000/6", 0.4), Voter("8000/6", 0.4)) == [("8140/3", pytest.approx(0.3))]


def test_outside_is_voted_by_mean_probability():
    assert verdict(Voter("8140/3", 1, inside=0.6), Voter("8140/3", 1, inside=0.6), Voter(None, 0, inside=0.1)) == []
    assert verdict(Voter("8140/3", 1, inside=1.0), Voter(None, 0, inside=0.4), Voter(None, 0, inside=0.4)) != []


def test_flat_and_two_step_votes_can_disagree():
    a, b = "8140/3", "8000/6"
    groups = [[(a, 0.5), (a, 0.5), (b, 0.9)], [(a, 0.5), (a, 0.5), (b, 0.9)], [(b, 0.5), (b, 0.5), (b, 0.5)]]
    groups = [[Voter(*ballot) for ballot in group] for group in groups]
    assert verdict(*(voter for group in groups for voter in group)) == [(b, pytest.approx(3.3 / 9, abs=1e-6))]
    assert verdict(*map(codifica.ensemble, groups)) == [(a, pytest.approx(2 / 9, abs=1e-6))]


def test_linkers_vote_on_the_spans_code():
    sure, unsure = [("8140/3", 0.9), ("8000/6", 0.1)], [("8000/6", 0.6), ("8140/3", 0.4)]
    assert verdict(Voter(None, 0, linked=unsure), Voter(None, 0, linked=sure)) == [("8140/3", pytest.approx(0.65))]


@pytest.mark.parametrize("name", ["compact", "multihead", "joint", "occupations", "ensemble"])
def test_a_model_voting_with_itself_answers_as_it_does_alone(checkpoint, name, tmp_path):
    model = codifica.load(checkpoint(name))
    codifica.ensemble([model] * 3).save_pretrained(tmp_path)
    texts = [note.text for note in (*invented.tumour_notes(3, seed=5), *invented.occupation_notes(3, seed=5))]
    for alone, together in zip(model.annotate(texts), codifica.load(tmp_path).annotate(texts), strict=True):
        # A paper's model decodes on torch when it is alone and on NumPy in a saved ensemble, so last digits may differ.
        assert holds(together.to_dict() | {"model": None}, alone.to_dict() | {"model": None}, tolerance=3e-6)


def test_a_mix_of_tasks_is_refused(checkpoint):
    with pytest.raises(codifica.CodificaError, match="cannot vote together"):
        codifica.ensemble([checkpoint("compact"), checkpoint("occupations")])
    with pytest.raises(codifica.CodificaError, match="is a linker"):
        codifica.ensemble([checkpoint("seq2seq")])


def test_an_ensemble_takes_a_linker_for_its_voted_spans_and_is_saved_with_it(checkpoint, cli, tmp_path):
    model, linker = codifica.load(checkpoint("ensemble")), codifica.load(checkpoint("ngram"))
    text = "La biopsia muestra linfoma de Hodgkin."
    [voted] = model.annotate(text).mentions
    model.set_linker(linker)
    [linked] = model.annotate(text).mentions
    assert (linked.offsets, linked.code) == (voted.offsets, "9650/3") and linked.score != voted.score
    assert model.link("melanoma") == linker.link("melanoma")
    model.save_pretrained(tmp_path)
    for options in ([tmp_path], [checkpoint("ensemble"), "--linker", checkpoint("ngram")]):
        record = json.loads(cli("annotate", "-", "-f", "jsonl", "-m", *options, stdin=text.encode()).out)
        assert (record["model"], record["mentions"][0]["score"]) == (model.identity, linked.score)
