import ast
import sys

import pytest

#: A package imports only those before it.
ORDER = ["core", "text", "pipeline", "registry", "compact", "io", "register", "review", "incidence"]
ORDER += ["corpora", "scoring", "models", "hub", "batch", "server", "training", "cli"]
TORCH = {"torch", "transformers", "accelerate", "sentence_transformers"}


@pytest.fixture(scope="module")
def imports(root):
    """By package, the modules that it imports, also inside functions."""
    source = root / "modeling/codifica"
    found = {}
    for path in set(source.glob("*/**/*.py")) - set(source.glob("pretrained/*/*.py")):
        names = found.setdefault(path.relative_to(source).parts[0], set())
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path}: a relative import"
                names.add(node.module)
    return found


def libraries(names):
    return {name.partition(".")[0] for name in names} - {"codifica"} - sys.stdlib_module_names


def test_every_module_is_in_a_package_of_the_order(root, imports):
    assert set(imports) == set(ORDER)
    assert {path.name for path in root.glob("modeling/codifica/*.py")} == {"__init__.py", "__main__.py"}


@pytest.mark.parametrize("package", ORDER)
def test_imports_point_towards_core(imports, package):
    used = {name.split(".")[1] for name in imports[package] if name.startswith("codifica.")}
    assert used <= set(ORDER[: ORDER.index(package) + 1])


def test_only_models_hub_and_training_import_torch(imports):
    assert {package for package, names in imports.items() if libraries(names) & TORCH} == {"models", "hub", "training"}


def test_the_pipeline_needs_only_numpy_and_tokenizers(imports):
    used = libraries(imports["text"] | imports["pipeline"] | imports["registry"])
    # The workers do without threadpoolctl where it is missing.
    assert used == {"numpy", "tokenizers", "threadpoolctl"}


def test_no_package_imports_the_top_level_one(imports):
    assert not [package for package, names in imports.items() if "codifica" in names]
