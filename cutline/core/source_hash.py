"""What counts as a change of code: its syntax tree, without comments, docstrings and layout."""

import ast
import hashlib
from functools import cache
from pathlib import Path


@cache
def modules_hash(*modules: str) -> str:
    """Hash the logic of cutline's modules, such as "encoders.towers", without importing them."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for module in modules:
        file = package.joinpath(*module.split(".")).with_suffix(".py")
        digest.update(serialise(ast.parse(file.read_bytes())).encode())
    return digest.hexdigest()


def serialise(node: object) -> str:
    """Serialise a syntax tree in a form that, unlike `ast.dump`, is the same in every Python."""
    if isinstance(node, list):
        return f"[{','.join(serialise(each) for each in node if not is_docstring(each))}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = (f"{k}={serialise(v)}" for k, v in ast.iter_fields(node) if v is not None and v != [])
    return f"{type(node).__name__}({','.join(fields)})"


def is_docstring(node: object) -> bool:
    """Tell whether a node is a statement that is only a constant, wherever it stands."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
