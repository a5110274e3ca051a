"""A short run of two real pretrained encoders in a chain: the loss, and the gradient that reaches each expert."""

import argparse
import statistics
import tempfile
from pathlib import Path

import torch
from transformers import TrainerCallback

import codifica
from codifica.corpora.splits import read_splits
from codifica.training.dataset import SampledWindows
from codifica.training.fitting import fit
from codifica.training.recipe import read_recipe

SETTINGS = {
    "second_encoder": {"name": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"},
    "training.steps": 60,
    "training.batch_size": 8,
}


class GradientNorms(TrainerCallback):
    def __init__(self) -> None:
        self.norms = {"first": [], "second": []}

    def on_pre_optimizer_step(self, args, state, control, model, **kwargs) -> None:
        for name, norms in self.norms.items():
            gradients = [p.grad for p in getattr(model.encoder, name).parameters() if p.grad is not None]
            norms.append(float(torch.nn.utils.get_total_norm(gradients)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="CANTEMIST")
    train = read_splits(parser.parse_args().corpus)["train"]
    recipe = read_recipe("cantemist-distilbert", SETTINGS | {"second_encoder.frozen_layers": 0})
    model, watcher = codifica.new_tagger(recipe, train), GradientNorms()
    windows = SampledWindows(model, [(document, None) for document in train], recipe.sampling, recipe.seed)
    with tempfile.TemporaryDirectory() as folder:
        data = {"train_dataset": windows, "data_collator": codifica.WindowCollator()}
        log = fit(model, recipe.training, Path(folder), recipe.seed, [watcher], **data)
    print("loss:", [round(entry["loss"], 2) for entry in log if "loss" in entry])
    for name, norms in watcher.norms.items():
        print(f"{name} expert's clipped gradient norm: least {min(norms):.3f}, median {statistics.median(norms):.3f}")


if __name__ == "__main__":
    main()
