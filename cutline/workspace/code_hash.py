"""A hash of the code that a stage runs, the same in a checkout and in a wheel.

It covers the top-level definitions that can be reached by name from the stage's class, and the
bare statements of their modules. Comments, docstrings and layout are no part of it. Nor are the
fields and validators of settings, since the plan holds their values.
"""

import ast
import hashlib
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from cutline.core.source_hash import is_docstring, serialise
from cutline.core.stage import Stage
from cutline.workspace.links import LIBRARY

Name = tuple[str, str]  # a module, and a name in it, or * for all of it, or "" for its statements

_UNHASHED = ("cutline.core.machine",)  # it decides where a stage runs, and not what comes of it
_NOT_RUN = ("user_files", "trial")  # methods of a stage
_LAZY = re.compile(r"(cutline(?:\.\w+)+):(\w+)")  # as pkgutil.resolve_name takes it
_RESOURCES = (".html", ".css")


@dataclass
class _Definition:
    """A top-level name's serialised code, the names it uses, and whether it names a template."""

    logic: str = ""
    uses: list[Name] = field(default_factory=list)
    has_template: bool = False


def code_hash(stage: Stage) -> str:
    digest = hashlib.sha256()
    for name, logic in sorted(reached(stage).items()):
        digest.update(f"{name}\0{logic}\0".encode())
    return digest.hexdigest()[:16]


def reached(stage: Stage) -> dict[Name, str]:
    """Return the serialised code of each definition that a stage can reach, and its templates."""
    logic_by_name: dict[Name, str] = {}
    waiting = [(part.__module__, part.__name__) for part in stage.parts()]
    # The workspace's own override of this kind of stage, if it has one.
    waiting += [(f"stages.{stage.kind}", "*")]
    while waiting:
        module, name = key = waiting.pop()
        if key in logic_by_name or module in _UNHASHED or module.startswith("cutline.workspace"):
            continue
        # `from package import module` reaches the whole module.
        if name.isidentifier() and _file(f"{module}.{name}"):
            waiting.append((f"{module}.{name}", "*"))
        elif file := _file(module):
            definitions = _definitions(module, file.read_bytes())
            definition = definitions.get(name, _Definition())
            logic_by_name[key] = definition.logic
            waiting += [
                (module, n) for n in (definitions if name == "*" else [""])
            ] + definition.uses
            for each in file.parent.rglob("*") if definition.has_template else ():
                if each.suffix in _RESOURCES:
                    logic_by_name[module, each.relative_to(file.parent).as_posix()] = (
                        each.read_text("utf-8")
                    )
        elif not module.startswith(("cutline", "stages")):
            logic_by_name[key] = ""  # which library a name comes from
    return logic_by_name


def _file(module: str) -> Path | None:
    """Return a module's file, or None for a package, whose `__init__.py` holds no stage's code."""
    top, *rest = module.split(".")
    root = {"cutline": LIBRARY, "stages": Path("stages")}.get(top)
    file = root.joinpath(*rest).with_suffix(".py") if root and rest else None
    return file if file and file.is_file() else None


@lru_cache(maxsize=1024)
def _definitions(module: str, source: bytes) -> dict[str, _Definition]:
    """Parse a module into its top-level definitions, by name. Bare statements go under ""."""
    definitions: dict[str, _Definition] = {}
    is_settings = module.endswith((".settings", ".kinds"))
    for top in ast.parse(source).body:
        if isinstance(top, ast.Import | ast.ImportFrom):
            for name, origin in _imported(top):
                definitions.setdefault(name, _Definition()).uses.append(origin)
            continue
        if is_docstring(top) or (
            isinstance(top, ast.If) and ast.unparse(top.test) == "TYPE_CHECKING"
        ):
            continue
        if isinstance(top, ast.ClassDef):
            top.body = [node for node in top.body if _is_run(node, module)]
        nodes = list(ast.walk(top))
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
        if is_settings and isinstance(top, ast.ClassDef):
            top.body = [node for node in top.body if not isinstance(node, ast.AnnAssign)]
        for name in _names(top):
            definition = definitions.setdefault(name, _Definition())
            definition.logic += serialise(top)
            definition.uses += [(module, node.id) for node in nodes if isinstance(node, ast.Name)]
            definition.uses += [origin for node in nodes for _, origin in _imported(node)]
            definition.uses += [
                (match[1], match[2]) for match in map(_LAZY.fullmatch, texts) if match
            ]
            definition.has_template |= any(text.endswith(_RESOURCES) for text in texts)
    for definition in definitions.values():  # local variables and built-ins are no definitions
        definition.uses = [
            use for use in set(definition.uses) if use[0] != module or use[1] in definitions
        ]
    return definitions


def _is_run(member: ast.stmt, module: str) -> bool:
    """Whether a class member is hashed. Validators and a stage's `_NOT_RUN` methods are not.

    In a module of stages, validators are hashed too.
    """
    if not isinstance(member, ast.FunctionDef):
        return True
    is_validator = any("validator" in ast.unparse(mark) for mark in member.decorator_list)
    if module.endswith((".stage", ".stages")):
        return member.name not in _NOT_RUN
    return not is_validator


def _names(top: ast.stmt) -> list[str]:
    """Return the names that a statement defines, or "" for a bare statement, such as a call."""
    if isinstance(top, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return [top.name]
    targets = top.targets if isinstance(top, ast.Assign) else [getattr(top, "target", top)]
    plain = [each for t in targets for each in (t.elts if isinstance(t, ast.Tuple) else [t])]
    is_definition = isinstance(top, ast.Assign | ast.AnnAssign)
    return [each.id if is_definition and isinstance(each, ast.Name) else "" for each in plain]


def _imported(node: ast.AST) -> list[tuple[str, Name]]:
    """Return each local name that an import binds, with the module and name that it comes from."""
    if isinstance(node, ast.Import):
        return [(a.asname or a.name.partition(".")[0], (a.name, "*")) for a in node.names]
    if isinstance(node, ast.ImportFrom):  # only a user's own stages import relatively
        base = f"{'stages.' * bool(node.level)}{node.module or ''}".rstrip(".")
        return [(a.asname or a.name, (base, a.name)) for a in node.names]
    return []
