"""A hash of the code that a stage runs, the same in a checkout and in a wheel."""

import ast
import hashlib
from functools import cache
from pathlib import Path

from cutline.workspace.links import LIBRARY

# These decide what a stage is told, and the plan file holds that already.
_UNHASHED = ("cutline.workspace", "cutline.config.machine", "cutline.config.params")
# Of these it holds the values, but not what is worked out from them.
_SETTINGS = ("cutline.adapt.settings", "cutline.config")
_RESOURCES = (".html", ".css")


def code_hash(module: str) -> str:
    digest = hashlib.sha256()
    for name, file in sorted(used_files(module).items()):
        text = file.read_text(encoding="utf-8")
        digest.update(f"{name}\0{_logic(text) if name.startswith(_SETTINGS) else text}\0".encode())
    return digest.hexdigest()[:16]


def used_files(module: str) -> dict[str, Path]:
    """The modules that `module` can import, inside functions too, and their templates."""
    found: dict[str, Path] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in found or name.startswith(_UNHASHED) or not (file := _file(name)):
            continue
        found[name] = file
        source = file.read_text(encoding="utf-8")
        waiting += _imports(source)
        for resource in file.parent.iterdir():
            if resource.suffix in _RESOURCES:
                found[f"{name.rpartition('.')[0]}/{resource.name}"] = resource
    return found


def _file(module: str) -> Path | None:
    """Packages are passed over: their `__init__.py` files hold no code that a stage runs."""
    top, *rest = module.split(".")
    root = {"cutline": LIBRARY, "stages": Path("stages")}.get(top)
    file = root.joinpath(*rest).with_suffix(".py") if root and rest else None
    return file if file and file.is_file() else None


@cache
def _logic(source: str) -> str:
    """A settings module's constants, functions and properties, without fields or validators."""
    kept = []
    for top in ast.parse(source).body:
        for node in top.body if isinstance(top, ast.ClassDef) else [top]:
            marks = getattr(node, "decorator_list", ())
            is_validator = any("validator" in ast.unparse(mark) for mark in marks)
            if isinstance(node, ast.FunctionDef | ast.Assign) and not is_validator:
                kept.append(ast.unparse(node))
    return "\n".join(kept)


@cache
def _imports(source: str) -> tuple[str, ...]:
    names: list[str] = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = node.module or ""
            if node.level:  # only a user's own stages import relatively
                base = f"stages.{base}".rstrip(".")
            names += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return tuple(names)
