import shutil
import subprocess
import sys
from pathlib import Path

import evaluate
import pandas as pd
import pytest
from codifica.scoring.coding_map import average_precision
from codifica.scoring.ner_f1 import span_f1
from datasets import Dataset

from codifica import Document, Mention, ScoredCode
from codifica.scoring.tracks import strict_figures

GOLD = [
    Document(
        "a", "x" * 40, [Mention(0, 7, "", "T", "1"), Mention(10, 18, "", "T", "2")], [ScoredCode("1"), ScoredCode("2")]
    ),
    Document("b", "y"),
]
PREDICTED = [
    Document("a", "x" * 40, [Mention(0, 7, "", "T", "1", 0.4), Mention(10, 18, "", "T", "3", 0.9)]),
    Document("b", "y"),
]
PREDICTED[0].codes = [ScoredCode("3", 0.9), ScoredCode("1", 0.4)]
FORMS = {
    "documents": list,
    "records": lambda documents: [document.to_dict() for document in documents],
    "dataset": lambda documents: Dataset.from_list([document.to_dict() for document in documents]),
    "mentions": lambda documents: [document.mentions for document in documents],
}


@pytest.fixture(scope="module")
def metrics(root):
    return {name: evaluate.load(str(root / "evaluate_metrics" / name)) for name in ("ner_f1", "norm_f1", "coding_map")}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_metrics_combine_on_any_form_of_document(metrics, form):
    combined = evaluate.combine([*metrics.values()])
    scores = combined.compute(predictions=form(PREDICTED), references=form(GOLD))
    assert (scores["ner_f1_f1"], scores["norm_f1_f1"], scores["map"]) == (1, 0.5, 0.25)
    for predicted, gold in zip(form(PREDICTED), form(GOLD), strict=True):
        combined.add(predicted, gold)
    assert combined.compute() == scores


def test_a_discontinuous_span_is_not_the_span_that_encloses_it(metrics):
    pieces = Mention(0, 9, "", "T", fragments=[(0, 3), (6, 9)])
    assert metrics["ner_f1"].compute(predictions=[[Mention(0, 9, "", "T")]], references=[[pieces]])["f1"] == 0
    assert metrics["ner_f1"].compute(predictions=[[pieces.to_dict()]], references=[[pieces]])["f1"] == 1


def test_a_mention_without_a_code_counts_in_norm(metrics):
    right, bare = {"start": 0, "end": 3, "code": "1"}, {"start": 5, "end": 8}
    assert metrics["norm_f1"].compute(predictions=[[right, bare]], references=[[right]])["precision"] == 0.5
    assert metrics["norm_f1"].compute(predictions=[[right]], references=[[right, bare]])["recall"] == 0.5


@pytest.mark.parametrize(
    ("predicted", "message"), [(PREDICTED[::-1], "of another text"), (PREDICTED[:1], "1 predictions for 2")]
)
def test_sides_that_do_not_pair_up_are_refused(metrics, predicted, message):
    with pytest.raises(ValueError, match=message):
        metrics["ner_f1"].compute(predictions=predicted, references=GOLD)


def test_gold_rows_without_codes_have_those_of_their_mentions(metrics):
    rows = [{"id": "a", "text": "x" * 40, "mentions": [{"start": 0, "end": 7, "label": "T", "code": "1"}]}]
    for gold in (rows, pd.DataFrame(rows), [Document.from_dict(rows[0])]):
        assert metrics["coding_map"].compute(predictions=PREDICTED[:1], references=gold) == {"map": 0.5}
    assert strict_figures("custom", [Document.from_dict(rows[0])], PREDICTED[:1])["MAP"] == 50


def test_the_package_scores_with_the_metrics_own_files_and_their_copies_are_equal(root):
    folder = root / "evaluate_metrics"
    assert {Path(module.__file__).parents[1] for module in (span_f1, average_precision)} == {folder.resolve()}
    for name, count in (("documents.py", 3), ("span_f1.py", 2)):
        copies = [path.read_bytes() for path in folder.glob(f"*/{name}")]
        assert copies == copies[:1] * count


@pytest.mark.slow
def test_the_metrics_compute_without_codifica(root, tmp_path):
    shutil.copytree(root / "evaluate_metrics", tmp_path, dirs_exist_ok=True)
    predicted, gold = ([document.to_dict() for document in side] for side in (PREDICTED, GOLD))
    program = f"""
import sys
sys.modules["codifica"] = None
import evaluate
scores = evaluate.combine(["./ner_f1", "./norm_f1", "./coding_map"]).compute(predictions={predicted}, references={gold})
assert (scores["ner_f1_f1"], scores["norm_f1_f1"], scores["map"]) == (1, 0.5, 0.25), scores
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
