"""What a selector is: a frozen dataclass of options that settles a method's open sizes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

from sdrplug.data.dataset import Data
from sdrplug.fit import Fit, Selection
from sdrplug.method import Method
from sdrplug.table import Table

F = TypeVar("F", bound=Fit)


@dataclass(frozen=True, kw_only=True)
class Selector(ABC):
    """Base of all selectors. The fields are the options."""

    name: ClassVar[str]

    @abstractmethod
    def select(self, method: Method[Any], data: Data, seed: int) -> Fit:
        """Choose the open sizes, and return the fit with its evidence attached by `conclude`."""

    def refusal(self, method: Method[Any], need: str) -> ValueError:
        """The error for a method that lacks what this selector needs."""
        return ValueError(
            f"The {self.name!r} selector needs {need}, which {method.name!r} does not have. "
            "Leave select=None, or use select='cv'."
        )

    def conclude(self, fit: F, chosen: dict[str, Any], table: Iterable[dict[str, Any]]) -> F:
        """The fit, with this selector's choice and evidence."""
        sizes = {size: getattr(fit.spec, size) for size in fit.spec.sizes}
        return replace(fit, selection=Selection(self.name, sizes | chosen, Table(table)))
