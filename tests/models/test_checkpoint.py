import ast
import builtins
import json
import os
import re
import shutil
import symtable

import pytest
from transformers import AutoModel

import codifica
from codifica.compact.checkpoint import BUNDLED_FOLDER
from codifica.hub.saving import _joined_code, module_sources
from tests import outsider

NAMES = ["compact", "multihead", "two-experts", "joint", "ensemble", "seq2seq", "semantic", "dictionary"]


@pytest.mark.slow
def test_every_class_answers_the_same_offline_without_codifica(checkpoint, tmp_path):
    codifica.load("cantemist").save_pretrained(tmp_path / "bundled")
    folders = [*map(checkpoint, NAMES), tmp_path / "bundled"]
    results = outsider.answers_without_codifica(folders, tmp_path, os.environ | {"HF_HUB_OFFLINE": "1"})
    for answers, folder in zip(results, folders, strict=True):
        assert outsider.agree(answers, codifica.load(folder)), folder.name


@pytest.mark.parametrize("name", NAMES)
def test_a_checkpoint_holds_no_pickle_and_no_local_path(checkpoint, data, name):
    files = [path for path in checkpoint(name).rglob("*") if path.is_file()]
    assert {path.suffix for path in files} <= {".json", ".safetensors", ".py", ".md", ".files"}
    assert data.bert not in (checkpoint(name) / "config.json").read_text(encoding="utf-8")


def test_a_model_loaded_as_remote_code_saves_the_same_code(checkpoint, tmp_path):
    AutoModel.from_pretrained(checkpoint("compact"), trust_remote_code=True).save_pretrained(tmp_path)
    saved, original = ({p.name: p.read_bytes() for p in f.glob("*.py")} for f in (tmp_path, checkpoint("compact")))
    assert saved == original
    assert not any(re.search(rb"(?m)^\s*(from|import) codifica", source) for source in saved.values())


def test_a_compact_checkpoint_ships_only_what_prediction_needs(checkpoint):
    code = (checkpoint("compact") / "modeling.py").read_text(encoding="utf-8")
    modules = re.findall(r"(?m)^# codifica/(\S+)\.py$", code)
    assert "registry/stage" in modules and not re.search(r"(?m)^import (subprocess|pickle)|HfApi", code)
    assert not [name for name in modules if re.search("training/|upload|worker|int8|seq2seq|semantic|ensemble", name)]


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes), encoding="utf-8")


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit_config(folder, format_version=4), "format 4, newer than 3; upgrade codifica"),
        (lambda folder: edit_config(folder, model_type="bert"), "not a codifica checkpoint"),
        (lambda folder: edit_config(folder, code_heads="axes"), "the weight file lacks code_heads"),
        (lambda folder: edit_config(folder, tags="bio"), "the weights do not fit the config"),
        (lambda folder: cut(folder / "model.safetensors"), "damaged or cut short"),
        (lambda folder: (folder / "model.safetensors").unlink(), "lacks model.safetensors"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "lacks tokenizer.json"),
        (lambda folder: cut(folder / "tokenizer.json"), "the tokenizer is damaged"),
        (lambda folder: cut(folder / "config.json"), "the config is damaged"),
        (lambda folder: (folder / "config.json").unlink(), "not a checkpoint folder"),
    ],
)
def test_a_damaged_checkpoint_is_a_clear_error(cli, checkpoint, tmp_path, damage, message):
    folder = shutil.copytree(checkpoint("compact"), tmp_path / "model")
    damage(folder)
    with pytest.raises(codifica.CodificaError, match=message):
        codifica.load(folder)
    result = cli("annotate", "-", "-m", folder)
    assert result.status == 2 and message in result.err


def test_loading_does_not_run_the_checkpoints_code(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("compact"), tmp_path / "model")
    (folder / "modeling.py").write_text("raise SystemExit('the remote code ran')", encoding="utf-8")
    assert type(codifica.load(folder)) is codifica.Tagger


@pytest.mark.parametrize("name", ["cantemist", "meddoprof"])
def test_a_bundled_model_is_at_most_25_megabytes(name):
    assert 1e6 < sum(path.stat().st_size for path in (BUNDLED_FOLDER / name).iterdir()) <= 25e6


def test_no_two_modules_of_the_remote_code_give_one_name_two_meanings():
    meanings = {name: {"builtins"} for name in dir(builtins)}
    for module, source in module_sources(["models.modeling"]).items():
        for node in ast.parse(source).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                origin = getattr(node, "module", "")
                assert not origin.startswith("codifica") or all(a.asname in (None, a.name) for a in node.names)
                names = {(a.asname or a.name): f"{origin}.{a.name}" for a in node.names if "codifica" not in origin}
            elif isinstance(node, ast.FunctionDef | ast.ClassDef):
                names = {node.name: module}
            else:
                targets = getattr(node, "targets", [getattr(node, "target", ast.Pass())])
                variables = (part for target in targets for part in ast.walk(target) if isinstance(part, ast.Name))
                names = {variable.id: module for variable in variables if isinstance(variable.ctx, ast.Store)}
            for name, meaning in names.items():
                meanings.setdefault(name, set()).add(meaning)
    assert {name: origins for name, origins in meanings.items() if len(origins) > 1} == {}


def test_the_remote_code_defines_every_name_that_it_uses():
    code = _joined_code(frozenset(["models.modeling"]))
    tables = [top := symtable.symtable(code, "modeling.py", "exec")]
    for table in tables:
        tables += table.get_children()
    used = {symbol.get_name() for table in tables for symbol in table.get_symbols() if symbol.is_global()}
    defined = {symbol.get_name() for symbol in top.get_symbols() if symbol.is_local()}
    assert used - defined - set(dir(builtins)) == {"__file__"}
