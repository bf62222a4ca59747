"""The public names and signatures, which later releases must keep. `surface.txt` lists them.

They are read from the source, since a subpackage cannot be imported without its framework. stubtest holds
`_native.pyi` against the extension.
"""

import ast
import pathlib
import types

import kernpak

FOLDER = pathlib.Path(kernpak.__file__).parent
PACKAGES = {"kernpak": FOLDER} | {
    f"kernpak.{path.parent.name}": path.parent for path in FOLDER.glob("*/__init__.py")
}


def statements(folder, module):
    return ast.parse(next(folder.glob(f"{module}.py*")).read_text()).body


def name_of(node):
    return getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", "_")


def is_public(path, name):
    if (path, name) == ("kernpak.triton.Recording", "__init__"):
        return False
    return not name.startswith("_") or name.endswith("__")


def describe(path, node):
    """A line for the definition, and for each of its public members."""
    if isinstance(node, ast.ClassDef):
        yield f"class {path}({', '.join(map(ast.unparse, node.bases))})"
        for member in node.body:
            if is_public(path, name_of(member)):
                yield from describe(f"{path}.{name_of(member)}", member)
    elif isinstance(node, ast.FunctionDef) and "property" not in map(ast.unparse, node.decorator_list):
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        yield f"{path}({ast.unparse(node.args)})"
    else:
        yield path


def surface(package, folder):
    body = statements(folder, "__init__")
    imports = [node for top in body for node in ast.walk(top) if isinstance(node, ast.ImportFrom)]
    homes = {alias.name: node.module for node in imports for alias in node.names}
    for name in ast.literal_eval(
        next(node for node in body if ast.unparse(node).startswith("__all__")).value
    ):
        (definition,) = (node for node in statements(folder, homes[name]) if name_of(node) == name)
        yield from describe(f"{package}.{name}", definition)


def test_the_surface_is_the_recorded_one():
    found = [line for package in sorted(PACKAGES) for line in surface(package, PACKAGES[package])]
    recorded = pathlib.Path(__file__).with_name("surface.txt").read_text().splitlines()
    assert sorted(set(recorded) - set(found)) == [], "users' code may need these"
    assert sorted(set(found) - set(recorded)) == [], "add these to surface.txt, or make them private"


def test_nothing_else_has_a_public_name():
    names = {name for name, value in vars(kernpak).items() if not isinstance(value, types.ModuleType)}
    assert {name for name in names if not name.startswith("_")} <= set(kernpak.__all__)
    assert [path for path in FOLDER.rglob("*.py") if not path.name.startswith("_")] == []


def test_classes_go_by_their_public_names():
    classes = [value for name in kernpak.__all__ if isinstance(value := getattr(kernpak, name), type)]
    assert {each.__module__ for each in classes} == {"kernpak"}
