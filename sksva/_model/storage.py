"""Turns typed fitted state into builtins and arrays for a pickle, and back."""

import dataclasses
from typing import Any, ClassVar

KIND = "kind of state"


class Stored:
    """A dataclass that a pickle knows by a tag, so that it is free to move or be renamed."""

    _kinds: ClassVar[dict[str, type["Stored"]]] = {}
    _tag: ClassVar[str]

    def __init_subclass__(cls, tag: str | None = None) -> None:
        if tag is not None:
            cls._tag, Stored._kinds[tag] = tag, cls


def to_plain(value: Any) -> Any:
    """Return state with a dict in place of each ``Stored`` object."""
    if isinstance(value, Stored) and dataclasses.is_dataclass(value):
        names = (field.name for field in dataclasses.fields(value) if field.init)
        return {KIND: value._tag} | {name: to_plain(getattr(value, name)) for name in names}
    return tuple(map(to_plain, value)) if isinstance(value, tuple) else value


def from_plain(value: Any) -> Any:
    """Undo ``to_plain``."""
    if isinstance(value, dict) and KIND in value:
        fields = {name: from_plain(item) for name, item in value.items() if name != KIND}
        kind: Any = Stored._kinds.get(value[KIND])
        known = {field.name for field in dataclasses.fields(kind)} if kind else set()
        if kind is None or fields.keys() - known:
            raise ValueError(
                f"This model was saved by a newer sksva: its {value[KIND]!r} has the unknown "
                f"fields {sorted(fields.keys() - known)}. Upgrade sksva to load it."
            )
        return kind(**fields)
    return tuple(map(from_plain, value)) if isinstance(value, tuple) else value
