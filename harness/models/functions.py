"""Rebuilds what cannot be pickled by reference: lambdas, closures and code in `__main__`.

Pickled state calls these functions. A model that needs them carries this file, so that the
functions they create import the model's own modules.
"""

from types import CodeType, FunctionType, ModuleType
from typing import Any


def compile_function(source: str, qualified_name: str, depth: int) -> CodeType:
    """Return the code of the function that is nested `depth` scopes deep in `source`."""
    code = compile(source, f"<{qualified_name}>", "exec")
    for _ in range(depth):
        code = [constant for constant in code.co_consts if isinstance(constant, CodeType)][-1]
    return code.replace(co_qualname=qualified_name)


def create_function(code: CodeType, namespace: dict[str, Any], *arguments: Any) -> FunctionType:
    """Return a function of `code` with the globals `namespace` and `FunctionType`'s `arguments`."""
    namespace["__builtins__"] = __builtins__
    return FunctionType(code, namespace, *arguments)


def import_module(name: str) -> ModuleType:
    """Import the module `name` as an import statement in this file would."""
    return __import__(name, fromlist=["__name__"])
