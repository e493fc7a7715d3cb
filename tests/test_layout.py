"""The package keeps to the map in docs/contributing.md."""

import ast
from pathlib import Path

import pytest

import sklearn_tdsv

PACKAGE = Path(sklearn_tdsv.__file__).parent
SOURCES = {
    path.relative_to(PACKAGE): ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py")
}
# A folder imports only from earlier layers, so the families never import each other.
LAYERS = [
    {"_base"},
    {"_audio", "metrics"},
    {"_gmm", "_template", "_embedding", "_scores"},
    {"_systems", "datasets", "plots"},
    {"_verifier"},
    {"evaluation"},
    {"cli"},
    {"__init__", "__main__"},
]
# What scikit-learn and named tuples ask of their users.
PROTOCOLS = {"_parameter_constraints", "_validate_params", "_replace", "_fields", "_asdict"}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


@pytest.mark.parametrize("path", SOURCES, ids=str)
def test_imports_point_one_way_and_private_names_stay_in_their_module(path):
    tree, folder = SOURCES[path], path.with_suffix("").parts[0]
    layer = next(n for n, own in enumerate(LAYERS) if folder in own)
    for module, name in imports(tree):
        package, *inner = module.split(".")
        if package == "sklearn_tdsv" and inner:
            assert inner[0] in {folder}.union(*LAYERS[:layer]), module
            assert not is_private(name) or Path(*inner, f"{name}.py") in SOURCES, name
        elif module != "sklearn.utils._param_validation":
            assert not any(map(is_private, [*inner, name])), module
    nodes = list(ast.walk(tree))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
    for node in attributes:
        if is_private(node.attr) and ast.unparse(node.value) not in ("self", "super()"):
            assert node.attr in own | PROTOCOLS, ast.unparse(node)


def test_one_module_holds_all_the_llvm():
    users = {
        str(path)
        for path, tree in SOURCES.items()
        if any(module.startswith("llvmlite") for module, _ in imports(tree))
    }
    assert users == {str(Path("_gmm/lanes.py"))}
