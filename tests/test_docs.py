import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from codifica.training.recipe import Recipe, built_in_recipes
from tests import mock_hub

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "benchmarks/data/README.md",
    *(p for f in ("docs", "model_cards", "evaluate_metrics") for p in ROOT.glob(f"{f}/**/*.md")),
]


def blocks(page):
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for folder in ("examples", "evaluate_metrics"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


def run_page(page, cli):
    for language, code in blocks(page):
        if language == "python":
            subprocess.run([sys.executable, "-c", code], check=True, stdin=subprocess.DEVNULL)
            continue
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
            if program == "python":
                subprocess.run([sys.executable, *arguments], check=True)
            else:
                result = cli(*arguments)
                assert (program, result.status) == ("codifica", 0), result.err


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page) and page.parent.name != "model_cards" and page.stem != "own-corpus"],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_a_pages_snippets_run(page, cli, checkout):
    run_page(page, cli)


def test_in_the_how_to_a_correction_reaches_the_next_model(cli, checkout):
    run_page(ROOT / "docs/own-corpus.md", cli)
    records = {record["id"]: record for record in map(json.loads, Path("predicted.jsonl").read_bytes().splitlines())}
    assert records["mama"]["mentions"][0]["code"] == "8721/3"


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_recipe_and_field_is_documented():
    schema = Recipe.model_json_schema()
    fields = {name for section in (schema, *schema["$defs"].values()) for name in section["properties"]}
    named = set(re.findall(r"`([\w-]+)[`:]", (ROOT / "docs/recipes.md").read_text(encoding="utf-8")))
    assert {*fields, *built_in_recipes()} - named == set()


@pytest.mark.slow
def test_the_notebook_runs_its_model_learns_and_its_push_loads(stand_in):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(ROOT / "examples/tour.ipynb", 4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("REPOSITORY = None", 'REPOSITORY = "clinic/tour"')
    checks = "scores['norm_f1_f1'] > 0.9 and scores['map'] > 0.9 and found[0]['end'] == 37"
    checks += " and 'Paired bootstrap' in comparison and type(reloaded).__name__ == 'DeeperHead'"
    checks += " and reloaded.annotate('Madre con melanoma.').mentions[0].code == '8720/3'"
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert {checks}, (scores, found)"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    client = nbclient.NotebookClient(notebook, timeout=600)
    client.execute(cwd=ROOT / "examples", env=stand_in.environment | {"HF_TOKEN": mock_hub.TOKEN, "PATH": path})
    assert stand_in.repositories["clinic/tour"].private
    assert "<iframe" in notebook.cells[-2].outputs[-1].data["text/html"]
