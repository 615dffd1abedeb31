"""Describing a user's function or object, so that an edit to it can be told.

It is known by its syntax tree, and by the values, functions and classes of the user's own that it reads: a threshold
is as much the function as its body. What belongs to one machine, such as a key or a folder, is not.
"""

import enum
import functools
import importlib
import importlib.util
import os
import re
import sys
import typing
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import PurePath
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import BaseModel

from caseflip._base.functions import free_values
from caseflip._base.jsonform import Json, exact_json_form, without_addresses
from caseflip._base.ownership import is_installed
from caseflip._usercode import syntax

_MAX_DEPTH = 40
_KEY_NAME = re.compile(r"api_?key$", re.IGNORECASE)
_MAYBE_KEY_NAME = re.compile(r"(^|_)(key|token|secret|password)$", re.IGNORECASE)
# What enum, abc and pydantic put into a class for their own use.
_MACHINERY = re.compile(r"_[a-z0-9_]*_$|_abc_|model_(config|fields|computed_fields)$|__")


class CodeReader:
    def __init__(self, subject: object) -> None:
        # Every attribute and global name in the code read so far.
        self.names: set[str] = set()
        # The libraries' objects that are described only by their printed form.
        self.closed_objects: list[object] = []
        self._within: list[int] = []
        # The subject's own package is the user's, even where it is installed, as it often is in CI.
        self._package = str(getattr(subject, "__module__", "")).partition(".")[0]

    def describe(self, value: Any) -> Json:
        if value is None or type(value) in (int, bool):
            return value
        if type(value) is str or isinstance(value, PurePath):
            return _without_folders(value)
        if id(value) in self._within or len(self._within) > _MAX_DEPTH:
            return "<recursion>"
        self._within.append(id(value))
        try:
            return self._describe(value)
        finally:
            self._within.pop()

    def _describe(self, value: Any) -> Json:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            return [value.__name__, self._members(value)]
        if value is os.environ:
            return "<environment>"
        if (parts := _parts(value)) is not None:
            return self.describe(parts)
        if self._is_own_class(type(value)):
            return [self._members(type(value)), self._named(_attributes(value)), self._contents(value)]
        if isinstance(value, list | tuple | Mapping):
            return self._contents(value)
        return self._library_object(value)

    def _contents(self, value: Any) -> Json:
        if isinstance(value, Mapping):
            return self._named({str(key): item for key, item in value.items()})
        if isinstance(value, list | tuple):
            return [self.describe(item) for item in value]
        return exact_json_form(value) if isinstance(value, enum.Enum | str | int | float | set | frozenset) else None

    def _named(self, values: Mapping[str, Any]) -> dict[str, Json]:
        return {name: "<key>" if _is_key(name, item) else self.describe(item) for name, item in sorted(values.items())}

    def _library_object(self, value: Any) -> Json:
        if isinstance(value, Runnable | BaseModel | SimpleNamespace):
            held = {name: item for name, item in vars(value).items() if item and not name.startswith("_")}
            return [type(value).__name__, self._named(held)]
        if hasattr(value, "__wrapped__"):
            return self.describe(value.__wrapped__)
        if not hasattr(type(value), "shape"):
            self.closed_objects.append(value)
        return exact_json_form(value)

    def _is_own(self, module: str | None, file: str | None) -> bool:
        package = str(module).partition(".")[0]
        if package == "caseflip" or package in sys.stdlib_module_names:
            return False
        return package in (self._package, "__main__") or not (file is None or is_installed(file))

    def _is_own_class(self, kind: type) -> bool:
        return self._is_own(kind.__module__, getattr(sys.modules.get(kind.__module__), "__file__", None))

    def _is_own_function(self, function: FunctionType) -> bool:
        # `__module__` is no guide: a library's wrapper takes it from the function that it wraps.
        return self._is_own(function.__globals__.get("__name__"), function.__code__.co_filename)

    def _function(self, function: FunctionType) -> Json:
        if self._is_own_function(function):
            return list(self.read_function(function))
        # A library's function is named, not read, so that upgrading it keeps runs comparable.
        return [function.__name__, self._wrapped_by(function)]

    def _wrapped_by(self, function: FunctionType) -> Json:
        return self.describe(list(vars(function).get("registry", {}).values()) or vars(function).get("__wrapped__"))

    def read_function(self, function: FunctionType) -> tuple[Json, dict[str, Json]]:
        if hasattr(function, "__wrapped__") and not self._is_own_function(function):
            return self._wrapped_by(function), {}
        code, tree = function.__code__, syntax.definition(function.__code__)
        self.names |= {name for inner in syntax.code_objects(code) for name in inner.co_names}
        values = free_values(function, syntax.global_names(code) - {"__file__", "__name__"})
        if tree:
            values |= self._imports(syntax.imported_modules(tree), function.__globals__.get("__package__"))
            values = {name: values[name] for name in values.keys() - syntax.changed_names(tree)}
        body = syntax.tree_form([tree.args, tree.body]) if tree else syntax.bytecode_form(code)
        return [body, self.describe([function.__defaults__, function.__kwdefaults__])], self._named(values)

    def _imports(self, names: Iterable[str], package: str | None) -> dict[str, ModuleType]:
        modules = {}
        for name in names:
            # One that cannot be imported is the function's to report; and `from a import b` may name no module.
            with suppress(Exception):
                whole = importlib.util.resolve_name(name, package)
                top = importlib.util.find_spec(whole.partition(".")[0])
                if top and self._is_own(whole, top.origin or next(iter(top.submodule_search_locations or ()), None)):
                    modules[name] = importlib.import_module(whole)
        return modules

    def _module(self, module: ModuleType) -> Json:
        place = getattr(module, "__file__", None) or next(iter(vars(module).get("__path__", ())), None)
        if not self._is_own(module.__name__, place):
            return module.__name__
        return self._named({name: vars(module)[name] for name in self.names & vars(module).keys()})

    def _members(self, kind: type) -> Json:
        """The methods, constants and fields of the user's own classes among `kind` and its bases."""
        members: dict[str, Any] = {}
        for base in filter(self._is_own_class, reversed(kind.__mro__)):
            for name, member in vars(base).items():
                member = _function_behind(member)
                if isinstance(member, FunctionType):
                    # What dataclasses generate has no source, and differs between Python versions.
                    if self._is_own_function(member) and syntax.definition(member.__code__):
                        members[name] = member
                elif not _MACHINERY.match(name) and not hasattr(type(member), "__get__"):
                    members[name] = member
        if members or self._is_own_class(kind):
            members |= {name: member.value for name, member in getattr(kind, "__members__", {}).items()}
            members |= {name: _field_form(field) for name, field in getattr(kind, "__pydantic_fields__", {}).items()}
        return self._named(members)


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, BuiltinMethodType):
        return [value.__name__, None if isinstance(value.__self__, ModuleType) else value.__self__]
    if isinstance(value, re.Pattern):
        return [ascii(value.pattern), int(value.flags)]
    return None


def _function_behind(member: Any) -> Any:
    if isinstance(member, property):
        return member.fget
    if isinstance(member, functools.cached_property):
        return member.func
    return getattr(member, "__wrapped__", member) if not isinstance(member, FunctionType) else member


def _field_form(field: Any) -> list[Any]:
    return [without_addresses(repr([field.metadata, field.default, field.description])), _type_form(field.annotation)]


def _type_form(annotation: Any) -> Any:
    arguments = typing.get_args(annotation)
    return [_type_form(argument) for argument in arguments] if arguments else annotation


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, enum.Enum):
        return {}
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    names = [*getattr(value, "__dict__", ()), *slots]
    return {name: getattr(value, name, None) for name in names if name == "__wrapped__" or not name.startswith("__")}


def _is_key(name: str, value: Any) -> bool:
    if not (value is None or isinstance(value, str)):
        return False
    return bool(_KEY_NAME.search(name) or (_MAYBE_KEY_NAME.search(name) and value in (None, *os.environ.values())))


def _without_folders(value: str | PurePath) -> str:
    """A baseline is made in one checkout and compared in another."""
    if not os.path.isabs(value) or not (
        isinstance(value, PurePath) or (value.count(os.sep) > 1 and os.path.exists(value))
    ):
        return str(value)
    return "<folder>" if os.path.isdir(value) else os.path.basename(value)
