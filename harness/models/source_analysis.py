"""Static analysis of Python source: a module's imports, and the source of a function."""

import ast
import linecache
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import resolve_name
from itertools import pairwise
from types import CodeType
from typing import Any

from harness.core.job import UserModule
from harness.models.functions import compile_function

type FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

FILE_ACCESS = re.compile(r"__file__|\b(open|read_\w+|load|loadtxt|genfromtxt|load_model)\(")
FUNCTION_DEPTH = 3  # the class, the enclosing function, and the function


def find_imports(node: ast.AST, package: str) -> Iterator[str]:
    """Yield the names that may be modules imported at run time by `node`, code in `package`."""
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level) if package or not level:
            base = resolve_name("." * level + (module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in aliases)
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            yield from find_imports(ast.Module(node.orelse, []), package)
        case _ if not isinstance(node, ast.expr):
            for child in ast.iter_child_nodes(node):
                yield from find_imports(child, package)


@lru_cache(maxsize=256)
def parse_imports(source: bytes, package: str) -> tuple[str, ...]:
    """Return the names that may be modules imported by `source`, a module of `package`."""
    with suppress(SyntaxError, ImportError):  # importing the module would fail too
        return tuple(find_imports(ast.parse(source), package))
    return ()


def is_self_contained(module_name: str, find_module: Callable[[str], UserModule | None]) -> bool:
    """Return whether importing `module_name` needs neither data files nor harness's verbs.

    `find_module` returns the source of the user's modules, and None for any other name.
    """
    module_names = [module_name]
    for name in module_names:
        imported_names = [name.rpartition(".")[0]]
        if module := find_module(name):
            if _may_read_files_on_import(module.source):
                return False
            imported_names += parse_imports(module.source, module.get_package(name))
        module_names.extend(set(imported_names) - {"", *module_names})
    return True


@lru_cache(maxsize=256)
def _may_read_files_on_import(source: bytes) -> bool:
    """Return whether `source` imports a verb, or mentions file access and calls at top level."""
    statements = [
        statement
        for statement in ast.parse(source).body
        if not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test))
    ]
    if any(isinstance(node, ast.ImportFrom) and node.module == "harness" for node in statements):
        return True
    pending = list(statements)
    for node in pending:
        if isinstance(node, ast.Call):
            return bool(FILE_ACCESS.search(ast.unparse(ast.Module(statements, []))))
        if isinstance(node, ast.ClassDef):
            pending.extend(node.body)
        elif not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            pending.extend(ast.iter_child_nodes(node))  # type: ignore[arg-type]
    return False


@lru_cache(maxsize=16)
def compile_all(source: str | bytes, filename: str) -> list[CodeType]:
    """Return every code object that compiling `source` as `filename` creates."""
    codes = [compile(source, filename, "exec")]
    for code in codes:
        codes.extend(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return codes


@lru_cache(maxsize=256)
def extract_function_source(code: CodeType) -> str | None:
    """Return the source of `code` for `compile_function`, without the rest of its file.

    Return None unless the file still compiles to `code`: it may be a notebook cell, generated,
    deleted or edited.
    """
    file_source = "".join(linecache.getlines(code.co_filename))
    try:
        if code not in compile_all(file_source, code.co_filename):
            return None
    except SyntaxError:
        return None
    nodes = [node for node in ast.walk(ast.parse(file_source)) if _is_definition(node, code)]
    if len(nodes) > 1:  # lambdas on one line: select the innermost that spans the instructions
        nodes = [node for node in nodes if _contains_instructions(node, code)][-1:]
    if not nodes:
        return None
    source = _wrap_in_scopes(nodes[0], code)  # type: ignore[arg-type]
    compiled = compile_function(source, code.co_qualname, FUNCTION_DEPTH)
    if (compiled.co_freevars, compiled.co_names) != (code.co_freevars, code.co_names):
        return None
    return source


def _is_definition(node: ast.AST, code: CodeType) -> bool:
    """Return whether `node` defines a function with the name and first line of `code`."""
    if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        return False
    first_node = next(iter(getattr(node, "decorator_list", ())), node)
    name = getattr(node, "name", "<lambda>")
    return (name, first_node.lineno) == (code.co_name, code.co_firstlineno)


def _contains_instructions(node: Any, code: CodeType) -> bool:
    """Return whether the body of the lambda `node` spans every instruction of `code`."""
    start = (node.body.lineno, node.body.col_offset)
    end = (node.body.end_lineno, node.body.end_col_offset)
    return all(
        start <= (line, column) and (end_line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    )


def _wrap_in_scopes(node: FunctionNode, code: CodeType) -> str:
    """Nest `node` in scopes that give it the free variables and name mangling of `code`."""
    scopes = code.co_qualname.split(".")
    class_names = [outer for outer, inner in pairwise(scopes) if "<locals>" not in (outer, inner)]
    module: Any = ast.parse(
        f"class {['_', *class_names][-1]}:\n def scope({', '.join(code.co_freevars)}): pass"
    )
    # The pickle holds the function's default values, and its decorators have already run.
    node.args.defaults = []
    node.args.kw_defaults = [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.Lambda):
        module.body[0].body[0].body = [ast.Expr(node)]
    else:
        node.decorator_list = []
        module.body[0].body[0].body = [node]
    return ast.unparse(module)
