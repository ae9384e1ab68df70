"""Converts labels to integer codes: classes of y, levels of a factor, and groups."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from sdrplug.data.frames import is_missing
from sdrplug.runtime.arrays import Array, Index

MISSING_CODE = -1
NUMBER_PATTERN = re.compile(r"\s*[-+]?[$€£]?(\d[\d,]*(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*%?\s*")
INTEGER_PATTERN = re.compile(r"\s*[-+]?\d+(\.0*)?\s*")
MAX_INTEGER_LABELS = 20  # a few integers are codes or grades; more are measurements


def encode_labels(entries: Array, categories: Sequence[Any] | None = None) -> tuple[Index, Array]:
    """Each entry's index among the distinct labels, or `MISSING_CODE`; and those labels.

    The labels follow `categories` if it is given. Otherwise they are sorted, if they are comparable.
    """
    mask, entries = np.ma.getmaskarray(entries), np.asarray(entries)
    codes = np.full(len(entries), MISSING_CODE, np.intp)
    if entries.dtype.kind not in "OT" and categories is None:
        present = ~mask & (np.isfinite(entries) if entries.dtype.kind in "fmM" else True)
        labels, codes[present] = np.unique(entries[present], return_inverse=True)
        return codes, labels
    # Hashing is far faster than sorting objects.
    first_codes: defaultdict[Any, int] = defaultdict(lambda: len(first_codes))
    unsorted = np.fromiter(map(first_codes.__getitem__, entries[~mask]), np.intp)
    distinct = [label for label in first_codes if not is_missing(label)]
    ranks = {category: rank for rank, category in enumerate(categories or ())}
    with suppress(TypeError):
        distinct = sorted(distinct, key=(lambda label: ranks.get(label, len(ranks))) if ranks else None)
    lookup = np.full(len(first_codes), MISSING_CODE, np.intp)
    lookup[[first_codes[label] for label in distinct]] = np.arange(len(distinct))
    codes[~mask] = lookup[unsorted]
    is_numeric = all(isinstance(label, int | float | np.bool_ | np.number) for label in distinct)
    return codes, np.array(distinct) if is_numeric else np.fromiter(distinct, object)


def find_numeric_text(labels: Array) -> str | None:
    """If distinct labels are measurements stored as text, one to quote: one that is no number, if any is."""
    if len(labels) <= 2 or labels.dtype.kind not in "OUT":
        return None
    texts = [str(label) for label in labels]
    numbers = [text for text in texts if NUMBER_PATTERN.fullmatch(text)]
    if 2 * len(numbers) <= len(texts):
        return None
    if all(INTEGER_PATTERN.fullmatch(text) for text in numbers):
        values = sorted(float(text) for text in numbers)
        is_enumeration = len(numbers) == len(texts) and values[0] in (0, 1) and (np.diff(values) == 1).all()
        if len(numbers) <= MAX_INTEGER_LABELS or is_enumeration:
            return None
    return next((text for text in texts if not NUMBER_PATTERN.fullmatch(text)), texts[0])
