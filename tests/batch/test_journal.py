import json
from dataclasses import replace

import pytest

from codifica import Document
from codifica.batch.destination import Destination
from codifica.batch.journal import Journal
from codifica.batch.options import PipelineOptions
from codifica.core.record import Evidence

MELANOMA, LYMPHOMA, BENIGN = "Piel: melanoma maligno.", "Ganglio: linfoma folicular.", "Piel sin alteraciones."
NOTES = [Document("a", MELANOMA), Document("b", BENIGN), Document("c", LYMPHOMA), Document("c", BENIGN)]


@pytest.fixture(scope="module")
def pipeline():
    return PipelineOptions(workers=1).build()


@pytest.fixture
def run(pipeline, tmp_path):
    """Give the records of a run that resumes, and the ids of the notes that it had to code."""

    def run(notes, ends=True):
        coded = []
        spy = replace(
            pipeline, stages=pipeline.stages | {"spy": lambda all: coded.extend(one.document.id for one in all)}
        )
        journal = Journal(Destination(tmp_path / "out.jsonl", "jsonl", False, True, holds_records=True))
        records = list(journal.records(spy, notes))
        assert list(journal) == records
        if ends:
            journal.write_output()
            assert [record.to_dict() for record in records] == read(tmp_path / "out.jsonl")
        return records, coded

    return run


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def answers(records):
    return [(r.id, r.text, r.columns, r.evidence, r.reportable, [m.code for m in r.mentions]) for r in records]


@pytest.mark.parametrize("had_ended", [True, False])
@pytest.mark.parametrize(
    ("today", "to_code", "unmatched"),
    [
        (NOTES, "", ""),
        (NOTES[::-1], "", ""),
        ([*NOTES, NOTES[0]], "", ""),
        ([Document("d", LYMPHOMA), *NOTES[:2], Document("e", BENIGN), *NOTES[2:]], "de", ""),
        ([Document("a", BENIGN), *NOTES[1:]], "a", "a"),
        ([Document("a", MELANOMA, columns={"nhc": "7"}), *NOTES[1:]], "a", "a"),
        ([Document("a", MELANOMA, evidence=[Evidence("specimen", 0, 4)]), *NOTES[1:]], "a", "a"),
        (NOTES[1:3], "", "ac"),
    ],
)
def test_a_resumed_run_gives_what_a_fresh_one_does(pipeline, run, tmp_path, had_ended, today, to_code, unmatched):
    run(NOTES, had_ended)
    records, coded = run(today)
    assert answers(records) == answers(pipeline.annotate(today)) and coded == list(to_code)
    assert [record["id"] for path in tmp_path.glob("*.unmatched") for record in read(path)] == list(unmatched)
    assert not (tmp_path / "out.jsonl.partial.jsonl").exists()


@pytest.mark.parametrize("had_ended", [True, False])
def test_inputs_with_none_of_the_earlier_notes_are_refused_and_change_nothing(run, tmp_path, had_ended):
    run(NOTES, had_ended)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(ValueError, match="none of the earlier run's notes"):
        run([Document("other", MELANOMA)])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_journal_that_no_note_needed_is_set_aside_and_not_deleted(run, tmp_path):
    run(NOTES, ends=False)
    Journal(Destination(tmp_path / "out.jsonl", "jsonl", False, True)).remove()
    assert [(path.name, len(read(path))) for path in tmp_path.iterdir()] == [("out.jsonl.unmatched", 4)]


@pytest.mark.parametrize("name", ["out.jsonl.partial.jsonl", "out.jsonl", "."])
def test_no_command_reads_a_run_that_has_not_ended(cli, run, tmp_path, tmp_path_factory, name):
    run([Document("a", MELANOMA, columns={"nhc": "7", "fecha": "2024-03-01"})])
    whole = tmp_path_factory.mktemp("whole") / "out.jsonl"
    whole.write_bytes((tmp_path / "out.jsonl").read_bytes())
    run([Document("a", LYMPHOMA)], ends=False)
    commands = [
        ["primaries", tmp_path / name, "--patient-column", "nhc", "--date-column", "fecha"],
        ["review", tmp_path / name, "--project", whole.with_name("p.sqlite"), "--export", whole.with_name("e.csv")],
    ]
    if name != ".":
        commands += [
            ["evaluate", "--gold", whole, "--pred", tmp_path / name, *task] for task in ([], ["--task", "tumours"])
        ]
    for command in commands:
        result = cli(*command)
        assert result.status == 2 and "out.jsonl has not ended; to finish it" in result.err


def test_a_folder_of_parts_or_a_half_written_brat_folder_is_not_read(cli, tmp_path):
    import pyarrow.parquet

    (parts := tmp_path / "coded.partial").mkdir()
    (parts / "_run.json").write_text("{}")
    pyarrow.parquet.write_table(pyarrow.table({"text": [MELANOMA]}), parts / "0.parquet")
    cli("annotate", "-", "-f", "brat", "-o", tmp_path / "brat", stdin=MELANOMA.encode())
    (tmp_path / "brat.partial.jsonl").touch()
    for command in (["annotate", parts], ["evaluate", "--gold", tmp_path / "brat", "--pred", tmp_path / "brat"]):
        result = cli(*command)
        assert result.status == 2 and "has not ended" in result.err
