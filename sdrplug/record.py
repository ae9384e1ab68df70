"""Immutable records that can be saved, and their lazily computed attributes."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

from sdrplug.options import option_names

T = TypeVar("T")


class Versioned:
    """Base of whatever a saved file holds by name: records and methods."""

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert the fields read from a file of format `version` to the current ones."""
        return fields


class Record(Versioned):
    """Base of the frozen dataclasses that may appear in a saved file.

    Two class keywords fix the stored form, so that a rename in the code cannot change it:

    stored_name: the record's name in a file. Default "package:Class". It is looked up among the subclasses
        that are already defined, and is never imported.
    stored_fields: the attributes that this class adds to its bases', separated by spaces. Default: the
        dataclass fields that it declares. A dataclass field that is not stored is None after loading.

    A class that sets the attribute `stored_layout` has its fields checked on loading, against their
    annotations and against the layouts of the class and its bases. docs/saved-files.md gives the syntax.
    """

    record_types: ClassVar[dict[str, type["Record"]]] = {}
    stored_name: ClassVar[str]
    declared_fields: ClassVar[list[str] | None] = []
    stored_layout: ClassVar[str]

    def __init_subclass__(cls, stored_name: str | None = None, stored_fields: str | None = None) -> None:
        super().__init_subclass__()
        cls.stored_name = stored_name or f"{cls.__module__.partition('.')[0]}:{cls.__name__}"
        cls.declared_fields = None if stored_fields is None else stored_fields.split()
        previous = Record.record_types.get(cls.stored_name, cls)
        paths = [f"{each.__module__}.{each.__qualname__}" for each in (previous, cls)]
        if paths[0] != paths[1]:  # an equal path is a redefinition, as in a notebook
            raise TypeError(
                f"{paths[0]} and {paths[1]} both have the stored name {cls.stored_name!r}. "
                "Rename one, or give it the class keyword stored_name."
            )
        Record.record_types[cls.stored_name] = cls

    @classmethod
    def list_stored_fields(cls) -> list[str]:
        """The attributes that a file or a pickle holds, those of the base classes first."""
        names: list[str] = []
        fields = option_names(cls)
        for base in reversed(cls.__mro__):
            declared = vars(base).get("declared_fields")
            if declared is None:
                declared = [name for name in inspect.get_annotations(base) if name in fields]
            names += declared
        return list(dict.fromkeys(names))

    def derive_dimensions(self) -> dict[str, int]:
        """The dimensions of `stored_layout` that follow from the fields by more than a sum."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.list_stored_fields()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(dict.fromkeys(option_names(type(self))), **state)


class lazy(Generic[T]):
    """A cached property without the class-wide lock that `functools` takes before Python 3.12.

    That lock would run parallel folds one at a time, and can be left held across a fork.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value
