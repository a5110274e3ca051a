import json
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codifica.io.exports.rows import phrases
from codifica.registry.second_opinion import DISAGREEMENTS
from codifica.scoring.tumours import GoldTumour, score_patients

HEADER = "id,patient,date,morphology,topography"
COLON, BREAST = "8140/3,C18.7", "8500/3,C50.9"
TUMOUR = {"morphology": "8140/3", "topography": "C18.7"}


@pytest.fixture
def evaluate(cli, tmp_path, monkeypatch):
    """Scores lists of rows. Strings become a CSV file under `HEADER`, and dictionaries become JSON Lines."""
    monkeypatch.chdir(tmp_path)

    def write(name, rows):
        is_table = isinstance(rows[0], str)
        path = tmp_path / f"{name}.{'csv' if is_table else 'jsonl'}"
        path.write_text("\n".join([HEADER, *rows] if is_table else map(json.dumps, rows)) + "\n", "utf-8")
        return path.name

    def run(gold, predicted, task):
        sides = "--gold", write("gold", gold), "--pred", write("pred", predicted)
        result = cli("evaluate", *sides, "--task", task, "--json")
        result.scores = json.loads(result.out or "{}")
        return result

    return run


def rows(*names):
    return [f"{name},{name},1/2/2020,{COLON}" for name in names]


def records(*names):
    mention = {"start": 0, "end": 5, "text": "Nevus", "label": "X"}
    return [{"id": name, "text": "Nevus", "mentions": [mention]} for name in names]


@pytest.mark.parametrize(
    ("task", "make", "units", "gold_place", "pred_place"),
    [
        ("tumours", rows, "reports", "gold.csv:3", "pred.csv:2"),
        ("primaries", rows, "patients", "gold.csv:3", "pred.csv:2"),
        ("custom", records, "documents", "gold.jsonl:2", "pred.jsonl:1"),
    ],
)
def test_ids_that_one_side_lacks_are_counted_and_placed(evaluate, task, make, units, gold_place, pred_place):
    missing, unknown = evaluate(make("A1", "A2", "A3"), make("A4", "A1"), task).err.splitlines()[:2]
    assert f"lacks 2 of the 3 {units} of the gold" in missing and missing.endswith(gold_place)
    assert f"lacks 1 of the 2 predicted {units}" in unknown and unknown.endswith(pred_place)
    result = evaluate(make("A1"), make("A2"), task)
    assert (result.status, result.out) == (2, "") and "no id in common" in result.err


@pytest.mark.parametrize(
    ("second", "status", "message"),
    [
        (f"B1,071,2020-02-01,{BREAST}", 0, ""),
        (f"B1,71,1/2/2020,{COLON}", 0, "gold.csv:3: the row repeats gold.csv:2, and counts once"),
        (f"B1,72,1/2/2020,{BREAST}", 2, "gold.csv:3: the row has the id of gold.csv:2, but another patient"),
        (f"B1,71,1/2/2021,{BREAST}", 0, "gold.csv:3: the row has the id of gold.csv:2, but another date"),
        ("B1,71,1/2/2020,,", 0, "gold.csv:3: the row has the id of gold.csv:2, but only one of the two has a tumour"),
    ],
)
def test_a_repeated_id_is_a_further_tumour_or_is_named_by_line(evaluate, second, status, message):
    first = f"B1,71,1/2/2020,{COLON}"
    result = evaluate([first, second], [first], "tumours")
    assert result.status == status and message in result.err and bool(result.err) == bool(message)


def test_two_lines_for_one_report_are_an_error_in_the_gold_and_a_warning_in_predictions(evaluate):
    lines = [{"id": "B1", "tumours": [TUMOUR]}, {"id": "B1", "tumours": []}]
    for gold, predicted, status, name in (lines, lines[:1], 2, "gold"), (lines[:1], lines, 0, "pred"):
        result = evaluate(gold, predicted, "tumours")
        assert result.status == status and f"{name}.jsonl:2: the row has the id of {name}.jsonl:1" in result.err


def test_a_repeated_record_of_mentions_is_named_by_line(evaluate):
    result = evaluate(records("a", "b", "a", "b"), records("a", "b"), "custom")
    assert "gold.jsonl:3: the id of gold.jsonl:1 repeats" in result.err and "2 such rows in all" in result.err


def test_a_patient_twice_in_a_json_object_is_refused(cli, tmp_path):
    (gold := tmp_path / "gold.json").write_text('{"7": [], "7": []}')
    assert "listed twice" in cli("evaluate", "--gold", gold, "--pred", gold, "--task", "primaries").err


def test_patients_are_matched_however_their_ids_are_spelled_and_placeholders_are_left_out(evaluate):
    predicted = [{"patient": patient, "date": "2020-02-01", **TUMOUR} for patient in (None, "0845", "", "ab7")]
    result = evaluate(rows("845.0", "AB7", "AB7", "NULL"), predicted, "primaries")
    assert result.scores == {"patients": {"per cent": 100, "right": 2, "of": 2}}
    assert "pred.jsonl:1: the row has no patient's id, so it is not scored (2 such rows in all)" in result.err
    assert "gold.csv:5: the row has no patient's id" in result.err and "gold.csv:4: the row repeats" in result.err


@pytest.mark.parametrize(
    ("reasons", "unflagged"),
    [
        (list(DISAGREEMENTS), 1),
        ("; ".join(phrases("es")["reasons"][reason] for reason in DISAGREEMENTS), 1),
        ([DISAGREEMENTS[0], "the site is not known"], 0),
        ([], 0),
    ],
)
def test_a_disagreement_with_the_inputs_codes_is_no_flag(evaluate, reasons, unflagged):
    flag = {"needs_review": True, "reasons": reasons}
    predicted = [{"id": "A1", "tumours": [TUMOUR | flag], **flag}, {"id": "A2", "tumours": [], **flag}]
    scores = evaluate([*rows("A1"), "A2,,,,"], predicted, "tumours").scores
    assert (scores["unflagged"]["right"], scores["benign flagged"]["right"]) == (unflagged, 1 - unflagged)


def pair_up(gold, predicted):
    sides = [[GoldTumour(["8140/3"], list(sites), {"date": None}) for sites in side] for side in (gold, predicted)]
    return bool(score_patients({"1": sides[0]}, {"1": sides[1]})["patients"]["right"])


SITES = st.sampled_from(["C16.9", "C18.7", "C20.9", "C50.9"])


@given(st.lists(st.tuples(st.sets(SITES, min_size=1), SITES), max_size=6))
def test_primaries_pair_up_if_any_order_fits(pairs):
    gold, predicted = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    fits = any(all(map(set.__contains__, gold, order)) for order in permutations(predicted))
    assert pair_up(gold, [[site] for site in predicted]) == fits


def test_thousands_of_alike_primaries_are_paired():
    gold = [["C18.7", "C20.9"]] * 2000 + [["C18.7"]] * 2000
    assert pair_up(gold, [["C18.7"], ["C20.9"]] * 2000)
    assert not pair_up(gold, [["C18.7"]] * 3999 + [["C50.9"]])
