import json
import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import codifica
from codifica.batch.options import PipelineOptions
from codifica.compact.arrays import sigmoid
from codifica.compact.reranker import find_candidates
from codifica.compact.span_context import span_context
from codifica.pipeline.analysis import WordScores
from codifica.pipeline.tags import Span, TagSet
from codifica.text.words import Words
from codifica.training.dataset import segmented_words
from codifica.training.taggers import reranker, training
from codifica.training.taggers.reranker import boost
from tests import invented, tiny

TAGS = TagSet(["T"], "bioes")


def test_boosting_corrects_the_log_odds_by_two_features_at_once():
    features = np.random.default_rng(0).integers(0, 5, (4000, 4)).astype(np.float32)
    is_right = (features[:, 1] > 2) & (features[:, 3] < 2)
    trees = boost(features[:3000], is_right[:3000], np.full(3000, 1.0), 60, 3, 0)
    assert ((sigmoid(1 + trees(features[3000:])) > 0.5) == is_right[3000:]).all()


@given(st.integers(0, 1000))
def test_a_candidate_knows_its_rivals_and_its_repeats_in_its_own_document_alone(seed):
    random = np.random.default_rng(seed)
    texts = [Words.from_text(" ".join(random.choice(["a", "B", "b", "("], 6))) for _ in range(2)]
    scores = map(WordScores, random.dirichlet([1, 0.3, 0.3, 0.3, 0.3], (2, 6)))
    candidates = find_candidates(texts, scores, TAGS)
    rows = [
        *zip(candidates.documents, (span.words for span in candidates.spans), candidates.probabilities, strict=True)
    ]
    for (document, words, _), features in zip(rows, candidates.features, strict=True):
        others = [(place, p) for number, place, p in rows if number == document and place != words]
        rivals = [(len(place), p) for place, p in others if set(place) & set(words)]
        again = [
            p for place, p in others if texts[document].quote(place).lower() == texts[document].quote(words).lower()
        ]
        assert features[3] == texts[document].quote(words).count("(")
        assert features[4] == max((p for _, p in rivals), default=0)
        assert features[5] == max((p for length, p in rivals if length > len(words)), default=0)
        expected = [len(again), np.mean(again or [-1]), max(again, default=-1)]
        assert features[-3:].tolist() == pytest.approx(expected, abs=1e-5)


def test_a_reranked_model_gives_the_same_records_on_numpy_and_in_a_vote_with_itself(checkpoint):
    model, notes = codifica.load(checkpoint("reranked")), invented.tumour_notes(5, seed=9)
    records = model.annotate(notes)
    assert [[m.offsets for m in note.mentions] for note in records] == [
        [m.offsets for m in note.mentions] for note in notes
    ]
    assert list(PipelineOptions(str(checkpoint("reranked"))).build().annotate(notes)) == records
    assert [note.mentions for note in codifica.ensemble([model, model]).annotate(notes)] == [
        note.mentions for note in records
    ]
    model.reranker.leaves.sub_(20)
    assert not model.annotate(notes[0]).mentions


def test_no_fold_tagger_sees_the_documents_that_it_finds_candidates_in(data, tmp_path, monkeypatch):
    seen, judged = [], []
    train, judge = training._train_fold_tagger, reranker._judged

    def train_fold(recipe, whole, fold_data, folder):
        seen.append({note.id for note in fold_data.train})
        return train(recipe, whole, fold_data, folder)

    def judge_fold(tagger, notes, *others):
        judged.append({note.id for note in notes} - {""})
        return judge(tagger, notes, *others)

    monkeypatch.setattr(training, "_train_fold_tagger", train_fold)
    monkeypatch.setattr(reranker, "_judged", judge_fold)
    notes = invented.tumour_notes(8)
    overrides = tiny.RERANKED | {"training.epochs": 2, "linker": None, "heads.span_floor": 0.91}
    model = codifica.train("cantemist-reranked", notes, tmp_path, data.tumour_codes, overrides)
    first, second = filter(None, judged)
    assert seen == [second, first] and first | second == {note.id for note in notes} and not first & second
    assert model.config.span_floor == 0.91


def test_too_few_documents_give_a_model_without_a_reranker(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("codifica"), "propagate", True)
    overrides = tiny.RERANKED | {"training.epochs": 1, "linker": None, "heads.span_floor": None}
    codifica.train("cantemist-reranked", invented.tumour_notes(1), tmp_path, overrides=overrides)
    config = json.loads((tmp_path / "config.json").read_bytes())
    assert "gets no reranker" in caplog.text and (config["reranker"], config["span_floor"]) == (None, 0.5)


def test_a_span_knows_the_mentions_around_it_and_nothing_of_other_documents():
    texts = [segmented_words(t) for t in ("Metástasis en pulmón. Un nódulo pulmonar.", "Nódulo pulmonar. Linfoma.")]
    spans = [Span(range(*words), "T") for words in ((0, 1), (5, 7), (0, 2), (3, 4))]
    documents, priors = np.array([0, 0, 1, 1]), np.array([0.9, 0.4, 0.4, 0.8], np.float32)
    features, keys = span_context(texts, documents, spans, priors)
    # The words from the sentence's start and to its end, the mentions before and after, and those at the same site.
    assert features[1:3, 2:7].tolist() == [[1, 1, 1, 0, 1], [0, 1, 0, 1, 0]]
    assert features[1:3, 7:9].tolist() == [[4, 10_000], [10_000, 1]]
    assert (keys[1, :3] == keys[2, :3]).tolist() == [True, False, False]
    alone = span_context(texts[1:], documents[2:] - 1, spans[2:], priors[2:])
    assert np.allclose(alone[0], features[2:]) and (alone[1] == keys[2:]).all()
