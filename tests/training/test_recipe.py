import pytest

from codifica import CodificaError
from codifica.training.recipe import built_in_recipes, parse_overrides, read_recipe
from codifica.training.run import member_recipes


@pytest.mark.parametrize("name", built_in_recipes())
def test_built_in_recipes_are_valid_and_described(name):
    assert read_recipe(name).description


def test_the_papers_nine_models_have_the_papers_settings():
    members = [member for group in member_recipes(read_recipe("cantemist-paper")).values() for member in group]
    assert [member.splits.dev for member in members] == [["dev1"], ["dev2"], ["sample1"]] * 3
    assert [member.training.batch_size for member in members] == [6] * 6 + [4] * 3
    assert ["scibert" in member.encoder.name for member in members] == [False] * 3 + [True] * 3 + [False] * 3
    assert [bool(member.second_encoder) for member in members] == [False] * 6 + [True] * 3
    for member in members:
        training, heads = member.training, member.heads
        assert (training.learning_rate, training.warmup, training.epochs, training.patience) == (2e-5, 5000, 200, 50)
        assert (heads.window, heads.context, heads.dropout, heads.batch_size) == (300, 100, 0.1, 128)


def test_a_file_extends_a_built_in_recipe_and_overrides_win(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: cantemist\ntraining:\n  epochs: 2\n  batch_size: 4\n", "utf-8-sig")
    overrides = parse_overrides(["training.learning_rate=1e-4", "training.epochs=3", "linker.kind=semantic"])
    recipe = read_recipe(tmp_path / "mine.yaml", overrides)
    assert (recipe.training.epochs, recipe.training.batch_size, recipe.training.learning_rate) == (3, 4, 1e-4)
    assert (recipe.heads.crf, recipe.linker.kind) == (True, "semantic")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("extends: cantemist\ntraining:\n  epocs: 2\n", r"mine\.yaml:3: training\.epocs: no such field"),
        ("seed: 1\nheads:\n  window: 0\n", r"mine\.yaml:3: heads\.window: .*greater than 0"),
        ("seed: 1\nteaching:\n  teachers: []\n", r"mine\.yaml:3: distillation\.teachers: "),
        ("seed: 1\nseed: 2\n", r"mine\.yaml:2: seed is given twice"),
        ("seed: 1\n\theads: {}\n", r"mine\.yaml:2: "),
        ("extends: mine.yaml\n", "extends itself"),
        ("extends: cantemis\n", "the built-in ones are adapt-encoder, cantemist"),
        ("", "expected fields"),
    ],
)
def test_a_bad_recipe_is_named_by_line(tmp_path, content, message):
    (tmp_path / "mine.yaml").write_text(content, encoding="utf-8")
    with pytest.raises(CodificaError, match=message):
        read_recipe(tmp_path / "mine.yaml")


def test_distillation_is_also_accepted_under_its_released_name(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: cantemist-distilled\nteaching:\n  windows: 3\n", "utf-8")
    distillation = read_recipe(tmp_path / "mine.yaml", {"teaching.int8": False}).distillation
    assert (distillation.windows, distillation.int8, len(distillation.teachers)) == (3, False, 3)
    assert read_recipe(read_recipe("cantemist-distilled"), {"teaching": None}).distillation is None
    with pytest.raises(CodificaError, match="teaching: no such field"):
        read_recipe({"teaching": None, "distillation": None})


@pytest.mark.parametrize(
    ("recipe", "overrides", "rates"),
    [
        ("cantemist", {"encoder.name": "a/bert"}, (5e-5, 1e-3)),
        ("cantemist", {"training.learning_rate": 1e-5, "encoder.name": "a/bert"}, (1e-5, 1e-3)),
        ({"extends": "compact", "encoder": {"name": "a/bert"}}, {}, (5e-5, 1e-3)),
        ("cantemist-multihead", {"encoder.name": "a/bert"}, (2e-5, None)),
        ("meddoprof-labse", {"encoder.name": "compact"}, (3e-3, None)),
    ],
)
def test_another_kind_of_encoder_brings_its_own_learning_rates(recipe, overrides, rates):
    training = read_recipe(recipe, overrides).training
    assert (training.learning_rate, training.head_learning_rate) == rates
