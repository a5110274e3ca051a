"""The builders in dataset_scripts/ stand alone, and give the rows that the package reads from the same archive."""

import shutil
import subprocess
import sys

import pytest

from codifica.corpora.splits import read_splits

WITHOUT_CODIFICA = """
import runpy, sys
sys.modules["codifica"] = None
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def built(root, name, source, out):
    builder = root / "dataset_scripts" / name / "builder.py"
    subprocess.run([sys.executable, "-c", WITHOUT_CODIFICA, builder, source, out], check=True)
    return read_splits(out)


@pytest.mark.parametrize("name", ["cantemist", "meddoprof"])
def test_an_invented_archive_gives_its_splits(root, data, tmp_path, name):
    archive = shutil.make_archive(tmp_path / "corpus", "zip", getattr(data, name))
    assert built(root, name, archive, tmp_path / "out") == read_splits(getattr(data, name))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "archive"), [("cantemist", "cantemist.zip"), ("meddoprof", "meddoprof-training-set.zip")]
)
def test_the_official_archive_gives_its_splits(root, corpora, tmp_path, name, archive):
    actual, expected = built(root, name, corpora / archive, tmp_path), read_splits(corpora / archive)
    assert {split: len(documents) for split, documents in actual.items()} == {s: len(d) for s, d in expected.items()}
    assert [a.id for split in actual for a, b in zip(actual[split], expected[split], strict=True) if a != b] == []
