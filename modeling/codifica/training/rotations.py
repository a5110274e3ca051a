"""The CANTEMIST paper's procedure: each system trained once for each development set, then the five ensembles."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from codifica.core.errors import CodificaError
from codifica.models.base import CodificaModel
from codifica.models.ensemble import Ensemble
from codifica.training.recipe import Recipe
from codifica.training.recipe_files import overlaid, read_recipe


def member_recipes(recipe: Recipe) -> dict[str, list[Recipe]]:
    """By system, one recipe for each rotation."""
    if not recipe.systems or not recipe.rotations:
        raise CodificaError("a recipe of kind rotations needs `systems` and `rotations`")
    shared = recipe.model_dump(exclude={"systems", "rotations"}) | {"kind": "tagger"}
    return {
        system: [
            read_recipe(
                overlaid(shared, changes),
                {"name": f"{system}-{dev}", "splits.dev": [dev], "splits.test": recipe.splits.test}
                | {"seed": recipe.seed + number * len(recipe.rotations) + turn},
            )
            for turn, dev in enumerate(recipe.rotations)
        ]
        for number, (system, changes) in enumerate(recipe.systems.items())
    }


def ensembles(recipe: Recipe, out: Path, load: Callable[[Path], CodificaModel]) -> Iterator[Ensemble]:
    """One for each system (S1 to S3 in the paper), the flat vote of all members (S4), and the vote of votes (S5)."""
    groups: list[Sequence[CodificaModel]] = [
        [load(out / member.name) for member in members] for members in member_recipes(recipe).values()
    ]
    first_round = [Ensemble.of(group, f"S{number}") for number, group in enumerate(groups, 1)]
    yield from first_round
    yield Ensemble.of([member for group in groups for member in group], f"S{len(groups) + 1}")
    yield Ensemble.of(first_round, f"S{len(groups) + 2}")
