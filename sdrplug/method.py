"""What a method is: a frozen dataclass of options that fits data."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeAlias, TypeVar

from sdrplug.data.dataset import Data
from sdrplug.fit import Fit
from sdrplug.options import clean_size, option_names
from sdrplug.record import Versioned

if TYPE_CHECKING:
    from typing_extensions import Self

    from sdrplug.selector import Selector

F = TypeVar("F", bound=Fit, covariant=True)

# Values for some of a method's options, among them all its sizes.
Setting: TypeAlias = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Method(Versioned, ABC, Generic[F]):
    """Base of all methods. The fields are the options; `__post_init__` checks them."""

    name: ClassVar[str]
    # The options that a selector may choose, each with its smallest value.
    sizes: ClassVar[dict[str, int]] = {}
    # Whether `fit` returns a `PosteriorFit`.
    has_posterior: ClassVar[bool] = False
    # The responses that it takes: the most classes (0 for numbers only), and the most numeric columns.
    most_classes: ClassVar[int | None] = None
    most_targets: ClassVar[int | None] = None
    # Whether it can see a linear trend.
    finds_trends: ClassVar[bool] = True

    def __post_init__(self) -> None:
        for size, low in self.sizes.items():
            object.__setattr__(self, size, clean_size(size, getattr(self, size), low))

    @property
    def open_sizes(self) -> list[str]:
        """The sizes that are left to a selector."""
        return [size for size in self.sizes if not isinstance(getattr(self, size), int)]

    def is_listed(self) -> bool:
        """Whether the caller gave every size, as an integer or a list of candidates."""
        return all(getattr(self, size) is not None for size in self.sizes)

    def check_response(self, data: Data) -> None:
        """Refuse a response of a kind that the method does not take."""
        classes, L = data.schema.classes, data.y.shape[1]
        if classes is not None and self.most_classes is not None and len(classes) > self.most_classes:
            limit = "only two classes" if self.most_classes == 2 else f"at most {self.most_classes} classes"
            takes = f"takes {limit}" if self.most_classes else "needs a numeric response"
            raise ValueError(f"{self.name!r} {takes}, and y holds {len(classes)} classes.")
        if self.most_targets is not None and self.most_targets < L:
            raise ValueError(
                f"{self.name!r} takes {self.most_targets} numeric response, and y has {L} columns."
            )

    def tune(self, data: Data, seed: int) -> "Self":
        """Refuse data that does not suit, and settle the options that are not a selector's to choose."""
        return self

    @abstractmethod
    def fit(self, data: Data, seed: int) -> F:
        """Fit, with every size pinned."""

    def refit(self, data: Data, seed: int) -> F:
        """Fit other rows with the same options, for folds and resamples."""
        return self.fit(data, seed)

    def default_selector(self) -> "str | Selector":
        """The selector for `select=None`."""
        return "cv"

    def settings(self, data: Data, averaging: bool = False) -> list[Setting]:
        """The candidates for a selector to compare, simplest first.

        With `averaging`, the list may include models that are useful only as part of an average.
        """
        if self.open_sizes:
            raise ValueError(f"{self.name} offers no candidates: give {' and '.join(self.open_sizes)}.")
        return [{}]

    def useful_starts(self, setting: Setting) -> int:
        """How many fits of one setting, with different seeds, are worth averaging."""
        return 1

    def screen(self, data: Data, seed: int) -> Data:
        """The rows that a search by held-out error should trust."""
        return data

    def path(self, data: Data, settings: Sequence[Setting], seed: int) -> Iterator[F]:
        """Yield a fit for each setting. Override this to share work between them."""
        for setting in settings:
            yield replace(self, **setting).fit(data, seed)


def fit_candidates(candidates: Sequence[Method[Any]], data: Data, seed: int) -> Iterator[Any]:
    """Yield a fit for each method, all with fixed sizes. They may be of different families.

    Those of one class share the work of one `path`. A repeated candidate gets another seed each time.
    """
    keys = [(type(method), candidates[:index].count(method)) for index, method in enumerate(candidates)]
    paths = {}
    for key in dict.fromkeys(keys):
        family = [method for method, own_key in zip(candidates, keys, strict=True) if own_key == key]
        names = option_names(key[0])
        settings = [{name: getattr(method, name) for name in names} for method in family]
        paths[key] = family[0].path(data, settings, seed + key[1])
    return (next(paths[key]) for key in keys)
