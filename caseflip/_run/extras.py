"""Which of a case's `extra` fields the Target reads. To edit one of those is to ask another question."""

from collections.abc import Iterable, Mapping
from typing import Any

from caseflip._base.jsonform import canonical
from caseflip._model.result_data import ResultData
from caseflip._model.stored import StoredCase


class WatchedExtra(dict[str, Any]):
    """Notes in `read` each key that is looked up. Any use of the whole counts as reading every key."""

    def __init__(self, extra: Mapping[str, Any]) -> None:
        super().__init__(extra)
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read.add(str(key))
        return super().__getitem__(key)

    def __contains__(self, key: object) -> bool:
        self.read.add(str(key))
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(str(key))
        return super().get(key, default)

    def copy(self) -> dict[str, Any]:
        whole = dict(super().items())
        self.read.update(map(str, whole))
        return whole

    def __iter__(self) -> Any:
        return iter(self.copy())

    def keys(self) -> Any:
        return self.copy().keys()

    def values(self) -> Any:
        return self.copy().values()

    def items(self) -> Any:
        return self.copy().items()

    def __repr__(self) -> str:
        return repr(self.copy())

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


def edited_extras(results: Iterable[ResultData], cases: Mapping[str, StoredCase], any_key: bool = False) -> list[str]:
    """The ids of the cases in which a field that the Target read, or with `any_key` any field, has another value."""
    edited = {}
    for result in results:
        if result.id in cases and (any_key or result.extra_read):
            old, new = result.case.extra, cases[result.id].get("extra", {})
            keys = old.keys() | new.keys() if any_key else result.extra_read
            if any(canonical(old.get(key)) != canonical(new.get(key)) for key in keys):
                edited[result.id] = True
    return list(edited)
