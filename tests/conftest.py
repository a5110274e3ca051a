import io
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

# Before the libraries read them: no test may touch the user's caches or report usage.
_SCRATCH = tempfile.TemporaryDirectory()
os.environ |= {
    "CODIFICA_HOME": f"{_SCRATCH.name}/codifica",
    "HF_DATASETS_CACHE": f"{_SCRATCH.name}/datasets",
    "HF_METRICS_CACHE": f"{_SCRATCH.name}/metrics",
    "HF_MODULES_CACHE": f"{_SCRATCH.name}/modules",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "OMP_NUM_THREADS": "1",
}

from huggingface_hub import constants  # noqa: E402

import codifica  # noqa: E402
from codifica.cli.app import main  # noqa: E402
from codifica.core.errors import StandardErrorHandler  # noqa: E402
from tests import browser, invented, loopback, mock_hub, tiny  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def _messages_on_standard_error(monkeypatch):
    """pytest configures the root logger, which would silence them until some test had run a command."""
    monkeypatch.setattr(StandardErrorHandler, "always", True)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def corpora():
    folder = Path(os.environ.get("CODIFICA_CORPORA", ROOT.parent / "shared" / "corpora"))
    if not (folder / "cantemist.zip").is_file():
        pytest.skip("the real corpora are not here; set CODIFICA_CORPORA to their folder")
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process."""

    def run(*arguments, stdin=b""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["codifica", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return SimpleNamespace(
        cantemist=invented.write_cantemist(folder / "cantemist"),
        meddoprof=invented.write_meddoprof(folder / "meddoprof"),
        tumour_codes=invented.write_tumour_codes(folder / "tumours.tsv"),
        occupation_codes=invented.write_occupation_codes(folder / "occupations.tsv"),
        bert=tiny.write_bert(folder / "bert"),
        narrow_bert=tiny.write_bert(folder / "narrow-bert", size=24, seed=1),
        roberta=tiny.write_roberta(folder / "roberta", byte_level=True),
        sentencepiece=tiny.write_roberta(folder / "sentencepiece", byte_level=False),
    )


@pytest.fixture(scope="session")
def checkpoint(data, tmp_path_factory):
    """Gives the folder of a tiny trained model of any class, training it on first use."""
    folder = tmp_path_factory.mktemp("models")
    tumours, occupations = (data.cantemist, data.tumour_codes), (data.meddoprof, data.occupation_codes)
    seq2seq = {"linker.hidden_size": 32, "linker.training.steps": 120, "linker.training.checkpoint_steps": 60}
    runs = {
        "compact": ("cantemist", tumours, tiny.WORDS),
        "reranked": ("cantemist-reranked", tumours, tiny.RERANKED),
        "occupations": ("meddoprof", occupations, tiny.WORDS),
        "multihead": ("cantemist-multihead", tumours, tiny.quick_paper(data.bert)),
        "roberta": ("cantemist-multihead", tumours, tiny.quick_paper(data.roberta, 12) | {"heads.window": 12}),
        "sentencepiece": (
            "cantemist-multihead",
            tumours,
            tiny.quick_paper(data.sentencepiece, 12) | {"heads.window": 12},
        ),
        "two-experts": (
            "cantemist-two-experts",
            tumours,
            tiny.quick_paper(data.bert) | {"second_encoder.name": data.narrow_bert},
        ),
        "joint": (
            "meddoprof-joint",
            occupations,
            tiny.quick_paper(data.bert) | {"heads.window": 2, "heads.context": 3, "training.epochs": 20},
        ),
        "seq2seq": ("meddoprof-seq2seq", occupations, seq2seq | {"linker.training.learning_rate": 0.01}),
        "semantic": ("meddoprof-semantic-separate", occupations, {"linker.encoder": data.bert}),
        "dictionary": ("cantemist-dictionary", tumours, {}),
    }

    def trained(name):
        if not (folder / name / "config.json").exists():
            if name == "ensemble":
                inner = codifica.ensemble([trained("multihead"), trained("two-experts")])
                codifica.ensemble([inner, trained("compact")]).save_pretrained(folder / name)
            elif name == "ngram":
                codifica.load(trained("compact")).linker.save_pretrained(folder / name)
            elif name == "subwords":
                codifica.load(ROOT / "tests/stored/1/compact").save_pretrained(folder / name)
            else:
                recipe, (corpus, codes), overrides = runs[name]
                codifica.train(recipe, corpus, folder / name, codes, overrides)
        return folder / name

    return trained


@pytest.fixture
def former_bundled(tmp_path):
    """Take a model that release 1.0 bundled from the repository's history, as CHANGELOG.md says to."""

    def follow(name):
        command = ["git", "-C", ROOT, "archive", "--format=zip", f"a458c22:modeling/codifica/pretrained/{name}"]
        if not shutil.which("git") or (archive := subprocess.run(command, capture_output=True)).returncode:
            pytest.skip("the repository's history is not here")
        zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(tmp_path / "former")
        return tmp_path / "former"

    return follow


@pytest.fixture
def stand_in(monkeypatch, tmp_path):
    repositories = {}
    with loopback.serving(mock_hub.hub_handler(repositories)) as address:
        monkeypatch.setattr(constants, "ENDPOINT", address)
        # These two clients keep the address that they were made with.
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setenv("HF_TOKEN", mock_hub.TOKEN)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "home"), "HF_HUB_DISABLE_XET": "1"}
        yield SimpleNamespace(repositories=repositories, environment=environment | {"HF_HUB_DISABLE_TELEMETRY": "1"})


@pytest.fixture(scope="session", params=browser.BROWSERS)
def _browser(request, tmp_path_factory):
    with browser.start_browser(request.param, downloads := tmp_path_factory.mktemp("downloads")) as driver:
        yield driver, downloads


@pytest.fixture
def open_tab(_browser):
    """The test fails if a page throws an error or asks for anything from elsewhere."""
    tabs = []
    yield lambda url: tabs.append(browser.Tab(*_browser, url)) or tabs[-1]
    assert not [fault for tab in tabs for fault in tab.close()]
