"""Training a tagger and its linker."""

from pathlib import Path

from codifica.messages import say
from codifica.model.tagger import Tagger
from codifica.training.building import build_tagger
from codifica.training.collator import WindowCollator
from codifica.training.data import TrainingData
from codifica.training.dataset import WindowDataset
from codifica.training.fitting import fit
from codifica.training.linkers import train_linker
from codifica.training.metrics import SpanF1
from codifica.training.recipe import Recipe


def train_tagger(recipe: Recipe, data: TrainingData, checkpoints: Path) -> Tagger:
    model = build_tagger(recipe, data)
    # First, because it is quick, and so a fault in it costs no hours.
    linker = train_linker(recipe, data, checkpoints) if recipe.linker and data.task.codes else None
    windows = WindowDataset(model, data.train, recipe.sampling, recipe.seed)
    causes = "".join(f"; {count} with {cause}" for cause, count in windows.unrepresentable.most_common())
    total = sum(len(document.mentions) for document in data.train)
    say(f"{windows.unrepresentable.total()} of {total} gold mentions cannot be represented exactly{causes}")
    fit(
        model,
        recipe.training,
        checkpoints / "tagger",
        recipe.seed,
        train_dataset=windows,
        eval_dataset=WindowDataset(model, data.dev) if data.dev else None,
        data_collator=WindowCollator(),
        compute_metrics=SpanF1(model),
    )
    if linker is not None:
        model.set_linker(linker)
    return model
