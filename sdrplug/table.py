"""Tables and reports that read well in a terminal and in a notebook."""

import sys
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Mapping
from html import escape
from importlib import import_module
from typing import Any

import numpy as np


def _cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _make_printable(text: str) -> str:
    """Transliterate the characters that standard output cannot encode, such as Greek under cp1252."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.translate(
        {ord(char): _transliterate(char) for char in set(text) if not char.encode(encoding, "ignore")}
    )


def _transliterate(char: str) -> str:
    name = unicodedata.name(char, "")
    if name.startswith("GREEK"):
        letter = name.split()[-1].replace("LAMDA", "LAMBDA")
        return letter.capitalize() if char.isupper() else letter.lower()
    decomposed = unicodedata.normalize("NFKD", char).encode("ascii", "ignore")
    return (decomposed or char.encode("ascii", "namereplace")).decode()


class Table(list[dict[str, Any]]):
    """A list of rows, each a dict."""

    @classmethod
    def from_columns(cls, columns: Mapping[str, Any]) -> "Table":
        """A table from lists or arrays of equal length, by name."""
        cells = (values.tolist() if isinstance(values, np.ndarray) else values for values in columns.values())
        return cls(dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True))

    def to_frame(self) -> Any:
        """The table as a pandas DataFrame."""
        return import_module("pandas").DataFrame(list(self))

    def _cells(self) -> list[list[str]]:
        columns = list(dict.fromkeys(name for row in self for name in row))
        return [[*map(str, columns)], *([_cell(row.get(name)) for name in columns] for row in self)]

    def __repr__(self) -> str:
        return _make_printable(self.format_text())

    def format_text(self) -> str:
        """The rows as aligned columns of text."""
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in cells)

    def _repr_html_(self) -> str:
        head, *body = self._cells()
        rows = ["".join(f"<th>{escape(cell)}</th>" for cell in head)]
        rows += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in body]
        # The classes keep a notebook from typesetting names such as $x$.
        return f'<table class="tex2jax_ignore mathjax_ignore"><tr>{"</tr><tr>".join(rows)}</tr></table>'


class Report(str):
    """Text made of paragraphs and tables, which a notebook shows as HTML."""

    parts: tuple[str | Table, ...]

    def __new__(cls, *parts: str | Table) -> "Report":
        texts = (part.format_text() if isinstance(part, Table) else part for part in parts if part)
        report = super().__new__(cls, "\n\n".join(texts))
        report.parts = parts
        return report

    def __str__(self) -> str:
        return _make_printable(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        blocks = (
            part._repr_html_() if isinstance(part, Table) else f"<p>{escape(part)}</p>"
            for part in self.parts
            if part
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(blocks)}</div>'


class TableResult(ABC):
    """Base of the results that have a `table`, and are displayed as their `summary()`."""

    table: Table

    @abstractmethod
    def summary(self) -> Report:
        """The table, with the sentences that explain it."""

    def to_frame(self) -> Any:
        """The table as a pandas DataFrame."""
        return self.table.to_frame()

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
