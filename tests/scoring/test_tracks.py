import json
import zipfile

import evaluate
import pytest
from codifica.scoring.coding_map.average_precision import average_precision
from codifica.scoring.ner_f1.span_f1 import Counts, count_matches

from codifica import Document, Mention, ScoredCode
from codifica.scoring.tracks import AnnotationSet, score_tracks

CODE_LISTS = {"cantemist": "cantemist-valid-codes.tsv", "meddoprof": "meddoprof_valid_codes.tsv"}


def test_every_official_figure_is_matched(corpora, cli, tmp_path):
    zipfile.ZipFile(corpora / "scorer-cases.zip").extractall(tmp_path)
    [expected] = tmp_path.rglob("expected.json")
    cases = json.loads(expected.read_bytes())
    assert len(cases) == 8
    for case, tracks in cases.items():
        task = case.split("/")[0]
        sides = ["--gold", expected.parent / task / "gold", "--pred", expected.parent / case]
        result = cli("evaluate", "--task", task, *sides, "--terminology", corpora / CODE_LISTS[task], "--json")
        scores = json.loads(result.out)
        for track, figures in tracks.items():
            assert {key: scores[track][key] for key in figures} == pytest.approx(figures, abs=1e-5), (case, track)


def test_a_span_with_two_codes_counts_once_and_takes_either():
    assert count_matches([("span", "b")], [("span", "a"), ("span", "b")]) == Counts(1, 1, 1)
    assert count_matches([("span", "b"), ("span", "c")], [("span", "b")]) == Counts(1, 2, 1)


def test_average_precision_ignores_case_and_repeats():
    assert average_precision(["x", "X", "8000/3/h"], ["8000/3/H", "y"]) == 0.25


def note(name, *codes):
    mentions = [Mention(index, index + 1, "", "X", code) for index, code in enumerate(codes)]
    return Document(name, "", mentions, [ScoredCode(code) for code in codes])


def test_strict_map_counts_unanswered_documents_and_invalid_codes():
    gold, predicted = (
        AnnotationSet.from_documents([note("a", "1"), note("b", "1")]),
        AnnotationSet.from_documents([note("a", "bad", "1")]),
    )
    assert score_tracks("cantemist", gold, predicted, valid={"1"})["coding"] == {"map": 1.0, "strict": {"map": 0.25}}


def test_strict_norm_counts_invalid_codes_and_documents_without_gold():
    gold, predicted = (
        AnnotationSet.from_documents([note("a", "1"), note("b")]),
        AnnotationSet.from_documents([note("a", "1", "bad"), note("b", "1")]),
    )
    scores = score_tracks("meddoprof", gold, predicted, valid={"1"})["norm"]
    assert (scores["precision"], scores["strict"]["precision"]) == (1.0, 1 / 3)


@pytest.mark.parametrize(("name", "f1"), [("ner_f1", 2 / 3), ("norm_f1", 1 / 3)])
def test_the_metrics_take_the_mentions_of_records(root, name, f1):
    gold, predicted = [note("a"), note("b", "1", "2"), note("c", "1")], [note("a", "1"), note("b", "1", "3"), note("c")]
    gold, predicted = ([document.to_dict()["mentions"] for document in side] for side in (gold, predicted))
    metric = evaluate.load(str(root / "evaluate_metrics" / name))
    assert metric.compute(predictions=predicted, references=gold)["f1"] == pytest.approx(f1)
