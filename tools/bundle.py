"""Bundle a release run with the package, and write the cards in model_cards/.

python tools/bundle.py                          # only the cards of the systems without weights
python tools/bundle.py RELEASE_RUN HELD_OUT_RUN

A release has seen every case, so its card takes its figures from the run that held some out.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import codifica
from codifica.compact.checkpoint import BUNDLED_FOLDER
from codifica.models.checkpoint import CODE_FILE
from codifica.training.card import draw_precision, write_card
from codifica.training.recipe import read_recipe

CARDS = Path(__file__).parent.parent / "model_cards"
PAPER_SYSTEMS = (
    "cantemist-multihead",
    "cantemist-two-experts",
    "cantemist-paper",
    "meddoprof-joint",
    "meddoprof-seq2seq",
    "meddoprof-semantic",
)
PACKAGE_CODE = '''\
"""This folder is part of the package, so `AutoModel` gets the package's own classes."""

try:
    from codifica.models.modeling import CodingPipeline, Tagger, TaggerConfig
except ModuleNotFoundError as error:
    raise ImportError("this folder needs codifica; a copy made by save_pretrained does not") from error

__all__ = ["CodingPipeline", "Tagger", "TaggerConfig"]
'''


def bundle(release: Path, held_out: Path) -> None:
    run, twin = (json.loads((folder / "run.json").read_bytes()) for folder in (release, held_out))
    model = codifica.load(release)
    recipe, curve = read_recipe(f"{model.config.name}-release"), twin["results"]["calibration"]["curve"]
    if list(recipe.heads.calibration or ()) != curve:
        sys.exit(f"the release recipe's heads.calibration must be {curve}")
    # It plays no part in training, so the two runs can go side by side.
    model.config.calibration = curve
    model.card = write_card(recipe, run["results"], twin["results"])
    model.plot = draw_precision(twin["results"])
    name = model.config.name
    with tempfile.TemporaryDirectory() as saved:
        model.save_pretrained(saved)
        Path(saved, CODE_FILE).write_text(PACKAGE_CODE, encoding="utf-8")
        shutil.copytree(saved, BUNDLED_FOLDER / name, dirs_exist_ok=True)
    (BUNDLED_FOLDER / name).chmod(0o755)
    (CARDS / f"{name}.md").write_text(model.card.replace("precision.svg", f"{name}.svg"), encoding="utf-8")
    (CARDS / f"{name}.svg").write_text(model.plot, encoding="utf-8")


if __name__ == "__main__":
    if sys.argv[1:]:
        bundle(*map(Path, sys.argv[1:]))
    for system in PAPER_SYSTEMS:
        (CARDS / f"{system}.md").write_text(write_card(read_recipe(system), None), encoding="utf-8")
