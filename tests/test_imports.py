import ast
from graphlib import TopologicalSorter

import pytest


@pytest.fixture(scope="module")
def imports(root):
    """By source file, the modules that it imports, relative ones with their dots."""
    package = root / "modeling/codifica"
    found = {}
    for path in package.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_bytes())))
        names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        names |= {"." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)}
        found[path.relative_to(package).with_suffix("").parts] = names
    return found


def test_imports_point_one_way(imports):
    graph = {}
    for (part, *_), names in imports.items():
        if part not in ("__init__", "__main__"):
            graph.setdefault(part, set()).update({n.split(".")[1] for n in names if n.startswith("codifica.")} - {part})
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("model") < order.index("formats") < order.index("training") < order.index("cli")
    assert not any("cli" in needed for needed in graph.values())


def test_the_model_folder_needs_only_its_siblings_and_is_all_reached_from_modeling(imports):
    model = {parts[1]: names for parts, names in imports.items() if parts[0] == "model" and parts[1] != "__init__"}
    assert not any(name.startswith(("codifica", "..")) or name == "." for names in model.values() for name in names)
    assert {name[1:] for names in model.values() for name in names if name[0] == "."} == set(model) - {"modeling"}
