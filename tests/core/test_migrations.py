"""What each format version stored, and what it answered. These fixtures never change."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from datasets import Features
from transformers import AutoModel

import codifica
from codifica.core.migrations import migrate_recipe
from codifica.io.tables.jsonl import read_records
from codifica.training.data import gather, read_corpus
from codifica.training.recipe import read_recipe
from codifica.training.run_folder import recipe_for_folder
from tests import invented
from tests.outsider import TEXT
from tests.stored_answers import STORED, holds

EXPECTED = json.loads((STORED / "answers.json").read_bytes())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_checkpoint_gives_its_answers(name):
    model, expected = codifica.load(STORED / name), EXPECTED[name]
    assert [model.link(term)[0].code for term in expected["links"]] == list(expected["links"].values())
    if "mentions" in expected:
        assert holds(model.annotate(TEXT).to_dict()["mentions"], expected["mentions"])


def test_a_checkpoint_of_version_2_gives_its_answers_with_and_without_torch(cli):
    folder = STORED.with_name("2")
    expected = json.loads((folder / "answers.json").read_bytes())
    model = codifica.load(folder / "reranked")
    assert [model.link(term)[0].code for term in expected["links"]] == list(expected["links"].values())
    from_command = json.loads(cli("annotate", "-", "-m", folder / "reranked", "-f", "jsonl", stdin=TEXT.encode()).out)
    assert holds(model.annotate(TEXT).to_dict()["mentions"], expected["mentions"])
    assert holds(from_command["mentions"], expected["mentions"])
    run = json.loads((folder / "reranked/run.json").read_bytes())
    assert holds(read_recipe(run["recipe"]).model_dump(mode="json"), migrate_recipe(run["recipe"]))


@pytest.mark.parametrize("name", ["multihead", "two-experts"])
def test_a_stored_checkpoint_of_the_papers_classes_gives_its_answers(name):
    expected = json.loads((STORED.with_name("2") / "paper-answers.json").read_bytes())[name]
    model = codifica.load(STORED.with_name("2") / name)
    assert type(model).__name__ == expected["class"]
    assert holds(model.annotate(TEXT).to_dict()["mentions"], expected["mentions"])


def test_stored_records_with_tumours_open_whole_and_give_their_primaries(cli):
    path = STORED.with_name("2") / "records.jsonl"
    assert holds(
        [record.to_dict() for record in read_records(path)], [*map(json.loads, path.read_bytes().splitlines())]
    )
    rows = cli("primaries", path, "--patient-column", "nhc", "--date-column", "fecha", "-f", "jsonl").out.splitlines()
    assert [json.loads(row)["omop"] for row in rows] == ["8500/3-C50.4", "8140/3-C18.7", "8097/3-C44.5"]


def test_a_stored_recipe_and_stored_records_open_whole():
    run = json.loads((STORED / "compact/run.json").read_bytes())
    assert holds(read_recipe(STORED / "recipe.yaml").model_dump(mode="json"), migrate_recipe(run["recipe"]))
    lines = [json.loads(line) for line in (STORED / "records.jsonl").read_bytes().splitlines()]
    assert holds([document.to_dict() for document in read_records(STORED / "records.jsonl")], lines)


def test_a_stopped_run_of_the_first_release_resumes_and_its_records_get_tumours(cli, tmp_path):
    out = Path(shutil.copy(STORED / "records.jsonl", tmp_path))
    result = cli("annotate", STORED / "records.jsonl", "-m", STORED / "compact", "-o", out, "--resume")
    assert result.status == 0 and list(tmp_path.iterdir()) == [out]
    assert [(r.id, [tumour.morphology for tumour in r.tumours]) for r in read_records(out)] == [
        ("007", ["8720/3"]),
        ("008", []),
    ]


def test_a_stopped_run_whose_journal_was_its_output_keeps_its_records(cli, tmp_path):
    stored = STORED.with_name("2")
    [record] = json.loads((stored / "stopped-on-ray/part.json").read_bytes())["rows"]
    line = json.dumps(record | {"columns": json.loads(record["columns"])}).encode() + b"\n"
    (out := tmp_path / "out.jsonl").write_bytes(line + line[:40])
    (tmp_path / "more.jsonl").write_text('{"id": "009", "text": "Melanoma."}', encoding="utf-8")
    cli("annotate", stored / "notes.jsonl", tmp_path / "more.jsonl", "-m", stored / "reranked", "-o", out, "--resume")
    assert out.read_bytes().startswith(line) and [record.id for record in read_records(out)] == ["B1", "009"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "notes", "model", "ids"),
    [("1", "records.jsonl", "compact", ["007", "008"]), ("2", "notes.jsonl", "reranked", ["B1"])],
)
def test_a_stored_run_on_ray_resumes_and_only_a_part_without_tumours_is_coded_again(
    tmp_path, version, notes, model, ids
):
    pytest.importorskip("ray.data")
    folder = STORED.with_name(version)
    # The repository tracks no Parquet, so the part is kept as its name, schema and rows.
    stored = json.loads((folder / "stopped-on-ray/part.json").read_bytes())
    ignored = shutil.ignore_patterns("part.json")
    part = shutil.copytree(folder / "stopped-on-ray", tmp_path / "out.partial", ignore=ignored) / stored["name"]
    pq.write_table(pa.Table.from_pylist(stored["rows"], Features.from_dict(stored["features"]).arrow_schema), part)
    (tmp_path / "more.jsonl").write_text('{"id": "009", "text": "Melanoma."}', encoding="utf-8")
    arguments = [folder / notes, tmp_path / "more.jsonl", "-m", folder / model, "-o", tmp_path / "out"]
    subprocess.run([sys.executable, "-m", "codifica", "annotate", *arguments, "--ray", "--resume"], check=True)
    old, new = sorted(tmp_path.glob("out/*"))
    assert pq.read_schema(old) == pq.read_schema(new) and None not in pq.read_table(old)["tumours"].to_pylist()
    assert (pq.read_table(old)["model"][0].as_py() == stored["rows"][0]["model"]) == (version == "2")
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == [*ids, "009"]


def test_a_stored_recipe_with_overlaps_a_reranker_and_a_convolution_opens_whole():
    path = STORED.with_name("2") / "recipe.yaml"
    assert holds(read_recipe(path).model_dump(mode="json"), migrate_recipe(yaml.safe_load(path.read_bytes())))


def test_stored_rules_and_terms_still_apply():
    folder = STORED.with_name("2")
    model = codifica.load(rules=folder / "rules.toml", terms=folder / "terms.csv")
    [mention] = model.annotate("Parecer del patólogo:\nIndemne de ADK. Unidad de melanoma.").mentions
    assert (mention.code, mention.score, mention.section) == ("8140/3", 1, "diagnosis")
    assert mention.attributes["negated"]


def stopped(run, folder):
    folder.mkdir()
    (folder / "run.json").write_text(json.dumps({key: run[key] for key in ("format_version", "recipe", "data")}))
    return folder


def test_a_stopped_training_keeps_its_recipe_though_the_built_in_one_has_changed(data, tmp_path):
    run = json.loads((STORED / "compact/run.json").read_bytes())
    model = codifica.train("cantemist", data.cantemist, stopped(run, tmp_path / "run"), data.tumour_codes)
    assert (model.config.encoder["model_type"], model.config.window) == ("codifica-compact", 16)


def test_a_stopped_fine_tuning_of_formerly_bundled_weights_ends_only_with_them(tmp_path, former_bundled):
    notes, overrides = invented.tumour_notes(2), {"training.epochs": 1, "linker.training.epochs": 1}
    recipe = read_recipe("cantemist-finetune", overrides)
    run = {
        "format_version": 1,
        "recipe": recipe.model_dump(),
        "data": gather(recipe, read_corpus(notes), None).digest(),
    }
    folder = stopped(run, tmp_path / "run")
    with pytest.raises(codifica.CodificaError, match="--set base="):
        codifica.train(recipe, notes, folder)
    model = codifica.train(recipe, notes, folder, overrides={"base": str(former_bundled("cantemist"))})
    assert model.config.encoder["model_type"] == "codifica-compact"


def test_a_stopped_fine_tuning_keeps_its_schedule_though_the_built_in_one_has_changed(tmp_path):
    run = json.loads((STORED / "compact/run.json").read_bytes())
    run["recipe"] |= {"name": "cantemist-finetuned", "base": "cantemist"}
    recipe = recipe_for_folder(stopped(run, tmp_path / "run"), read_recipe("cantemist-finetune", {"base": "former"}))
    assert (recipe.base, recipe.training.model_dump(exclude={"report_to"})) == ("former", run["recipe"]["training"])


def test_a_stored_checkpoint_with_overlaps_a_convolution_and_corrections_gives_its_answers(cli):
    folder = STORED.with_name("2")
    expected = json.loads((folder / "overlaps-answers.json").read_bytes())
    command = cli("annotate", "-", "-m", folder / "overlaps", "-f", "jsonl", stdin=expected["text"].encode())
    for record in (json.loads(command.out), codifica.load(folder / "overlaps").annotate(expected["text"]).to_dict()):
        assert holds(record["mentions"], expected["mentions"])


@pytest.mark.parametrize("name", ["multihead", "joint"])
def test_a_checkpoint_of_version_3_gives_its_answers_under_its_identity(name):
    expected = json.loads((STORED.with_name("3") / "answers.json").read_bytes())[name]
    model = codifica.load(STORED.with_name("3") / name)
    assert type(model).__name__ == expected["class"] and model.identity.startswith(expected["model"])
    assert holds(model.annotate(TEXT).to_dict(), expected["record"])


def test_the_code_that_version_3_shipped_still_finds_what_it_calls_in_the_package(tmp_path):
    stored = STORED.with_name("3")
    expected = json.loads((stored / "answers.json").read_bytes())["joint"]["record"]
    folder = shutil.copytree(stored / "joint", tmp_path / "joint")
    shutil.copy(stored / "modeling_meddoprof.py.txt", folder / "modeling_meddoprof.py")
    AutoModel.from_pretrained(folder, trust_remote_code=True).save_pretrained(tmp_path / "again")
    model = AutoModel.from_pretrained(tmp_path / "again", trust_remote_code=True)
    model.set_linker(None)
    record = model.annotate(TEXT).to_dict()
    assert holds(record, expected) and "negated" in record["mentions"][0]["attributes"] and model.link("médico")


@pytest.mark.parametrize(
    ("name", "identity"),
    [("1/joint", "2721aa71"), ("1/multihead", "1eb366e2"), ("2/multihead", "f572c875"), ("2/two-experts", "5e52a2fe")],
)
def test_a_papers_model_of_an_older_format_keeps_its_identity_and_is_saved_as_its_own_file(tmp_path, name, identity):
    """Runs that were stopped resume only with the same identity."""
    codifica.load(STORED.parent / name).save_pretrained(tmp_path)
    assert [path.name[:9] for path in tmp_path.glob("*.py")] == ["modeling_"]
    assert {codifica.load(folder).identity.partition("@")[2][:8] for folder in (STORED.parent / name, tmp_path)} == {
        identity
    }


def test_stored_records_with_facts_open_whole():
    path = STORED.with_name("3") / "records.jsonl"
    records = [document.to_dict() for document in read_records(path)]
    assert records == [*map(json.loads, path.read_bytes().splitlines())] and records[1]["tumours"][0]["facts"]
