"""Rules of the code's structure that import-linter does not check."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import widemargin

ROOT = Path(widemargin.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in ROOT.rglob("*.py")
    if path.name != "__init__.py"
}
NAMED_TUPLE_METHODS = {"_replace", "_make", "_asdict", "_fields"}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def package_of(module):
    return module.split(".")[1]


def imports_of(tree):
    """Yield the module and the name of each import, lazy ones too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module, alias.name) for alias in node.names)


def private_members_of(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.attr if isinstance(node, ast.Attribute) else node.id


def test_no_files_import_each_other_in_a_circle():
    graph = {
        module: {found for pair in imports_of(tree) for found in (pair[0], ".".join(pair))}
        for module, tree in MODULES.items()
    }
    assert set(TopologicalSorter(graph).static_order()) >= MODULES.keys()


def test_no_private_name_is_used_across_packages():
    owners = {}
    for module, tree in MODULES.items():
        for name in filter(is_private, private_members_of(tree)):
            owners.setdefault(name, set()).add(package_of(module))

    uses = []
    for module, tree in MODULES.items():
        package = package_of(module)
        for source, name in imports_of(tree):
            if source in MODULES and is_private(name) and package_of(source) != package:
                uses.append((module, name))
        for node in ast.walk(tree):
            name = getattr(node, "attr", None) if isinstance(node, ast.Attribute) else None
            if name in owners and name not in NAMED_TUPLE_METHODS and package not in owners[name]:
                uses.append((module, name))
    assert uses == []


def test_no_compiled_function_returns_a_named_tuple_to_python():
    nodes = [node for tree in MODULES.values() for node in tree.body]
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    named = {node.name for node in classes if "NamedTuple" in map(ast.unparse, node.bases)}
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and "jit" in map(ast.unparse, node.decorator_list):
            names = {part.id for part in ast.walk(node.returns) if isinstance(part, ast.Name)}
            assert not names & named, node.name
