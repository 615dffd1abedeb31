"""A public class shows users a few names, and wraps an inner object whose plain names the other packages use."""

from dataclasses import fields
from typing import Any, Generic, Protocol, TypeVar

_T = TypeVar("_T")
_Inner = TypeVar("_Inner", covariant=True)


class Wrapper(Protocol[_Inner]):
    def __inner__(self) -> _Inner: ...


def inner(wrapper: Wrapper[_T]) -> _T:
    """For a front end or a public function, which is given public objects."""
    return wrapper.__inner__()


class Forwarded(Generic[_T]):
    """An attribute of a public class that is the inner object's attribute of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, wrapper: Any, owner: type | None = None) -> _T:
        found: Any = self if wrapper is None else getattr(wrapper.__inner__(), self._name)
        value: _T = found
        return value


def public_part(kind: type[_T], record: _T) -> _T:
    """A record of a dataclass that extends the public `kind`, without the fields that it adds."""
    dataclass: Any = kind
    return kind(**{field.name: getattr(record, field.name) for field in fields(dataclass)})
