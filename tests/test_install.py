import ast
import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_install_outside_the_checkout_annotates_and_trains(root, tmp_path, way):
    if not (root / ".git").exists():
        pytest.skip("this is not a git checkout")
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if subprocess.run([*pip, "download", "--retries=0", "-d", tmp_path / "probe", "hatchling"]).returncode:
        pytest.skip("no package index can be reached for the build tools")
    source = f"git+{root.as_uri()}"
    if way == "wheel":
        subprocess.run(["git", "clone", "--quiet", root, tmp_path / "clone"], check=True)
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, tmp_path / "clone"], check=True)
        [source] = tmp_path.glob("codifica-*.whl")
        assert source.stat().st_size <= 45e6
        assert {"py.typed", "NOTICE", "LICENSE"} <= {Path(name).name for name in zipfile.ZipFile(source).namelist()}

    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": tmp_path / "env", "platbase": tmp_path / "env"})
    subprocess.run([*pip, "--python", tmp_path / "env", "install", "--no-deps", source], check=True)
    # The dependencies are borrowed, which spares minutes. The editable codifica beside them is not.
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "HF_HUB_OFFLINE": "1"}

    def run(*arguments):
        return subprocess.check_output([Path(paths["scripts"], "codifica"), *arguments], cwd=tmp_path, env=environment)

    for model, expected in (("cantemist", "metástasis"), ("meddoprof", "albañil")):
        (tmp_path / f"{model}.jsonl").write_bytes(
            run("annotate", root / "examples" / model, "-m", model, "-f", "jsonl")
        )
        records = map(json.loads, (tmp_path / f"{model}.jsonl").read_bytes().splitlines())
        assert expected in [mention["text"] for record in records for mention in record["mentions"]]
    rows = run("primaries", root / "examples/pathology.csv", "--patient-column", "nhc", "--date-column", "fecha")
    assert b"C50.4" in rows
    assert b"100.00" in run("evaluate", "--gold", "cantemist.jsonl", "--pred", "cantemist.jsonl")
    run("train", "meddoprof-finetune", "--data", "meddoprof.jsonl", "--out", "trained")
    page = run("annotate", root / "examples/meddoprof", "-m", "trained", "-f", "html")
    assert b"7112" in page


def test_an_old_python_gets_as_far_as_the_message_about_its_version(root):
    tree = ast.parse((root / "run.py").read_bytes(), feature_version=(3, 7))
    assert ast.unparse(tree.body[1]) == "from __future__ import annotations"
