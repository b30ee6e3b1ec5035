"""An accuracy assessment, and its forms as tables, JSON, text and HTML."""

from __future__ import annotations

from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import LdtsaError
from ..scene.legend import Legend
from . import metrics

#: A larger confusion matrix does not fit a terminal.
_MOST_PRINTED = 20
_HEADINGS = {
    "reference": "labels",
    "producers_accuracy": "producer's",
    "users_accuracy": "user's",
    "pixels": "mapped pixels",
    "hectares": "mapped ha",
    "adjusted_producers_accuracy": "adjusted producer's",
    "adjusted_hectares": "adjusted ha",
    "adjusted_pixels": "adjusted pixels",
}


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """How well a map agrees with reference labels. Accuracies are shares from 0 to 1.

    Attributes
    ----------
    matrix : ndarray of shape (classes, classes)
        Counts, with a row for each true class and a column for each mapped one, in the legend's order.
    method : what was compared.
    notes : sentences on what was left out and what may bias the result.
    pixels, hectares : ndarray of shape (classes,) or None
        Each class's extent on the map. There are no hectares without a CRS.
    adjusted : the error-adjusted estimates from a probability sample, or None.
    counts : labels that are "off_map", "on_nodata", "in_conflict" or "on_training" pixels.
    """

    matrix: np.ndarray
    legend: Legend
    method: str
    notes: tuple[str, ...] = ()
    pixels: np.ndarray | None = None
    hectares: np.ndarray | None = None
    adjusted: metrics.Adjusted | None = None
    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_predictions(
        cls, truth: ArrayLike, predicted: ArrayLike, legend: Legend, method: str
    ) -> Assessment:
        """The assessment of true and predicted codes, each of shape (n,)."""
        if np.shape(truth) != np.shape(predicted) or not np.size(truth):
            raise LdtsaError(
                f"Found {np.size(truth)} true and {np.size(predicted)} predicted classes to compare."
            )
        pairs = np.array([np.ravel(truth), np.ravel(predicted)])
        legend = legend.only({*legend.codes, *np.unique(pairs)})
        matrix = np.zeros((len(legend.codes),) * 2, np.int64)
        np.add.at(matrix, tuple(np.searchsorted(legend.codes, pairs)), 1)
        return cls(matrix, legend, method)

    @property
    def n(self) -> int:
        """The number of labelled pixels or points that were compared."""
        return int(self.matrix.sum())

    @property
    def overall_accuracy(self) -> float:
        """The share of the labels that the map gets right."""
        return float(np.trace(self.matrix) / self.n)

    @property
    def average_accuracy(self) -> float:
        """The mean producer's accuracy of the classes that have labels."""
        return float(np.nanmean(metrics.producers(self.matrix)))

    @property
    def kappa(self) -> float:
        return metrics.kappa(self.matrix)

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts, with a row for each true class and a column for each mapped one."""
        names = self.legend.names
        return pd.DataFrame(self.matrix, pd.Index(names, name="true"), pd.Index(names, name="mapped"))

    @property
    def per_class(self) -> pd.DataFrame:
        """A row a class. A `_margin` is half the width of a 95% confidence interval."""
        columns: dict[str, Any] = {
            "code": self.legend.codes,
            "reference": self.matrix.sum(axis=1),
            "producers_accuracy": metrics.producers(self.matrix),
            "users_accuracy": metrics.users(self.matrix),
            "pixels": self.pixels,
            "hectares": self.hectares,
        }
        if self.adjusted:
            area = "adjusted_pixels" if self.hectares is None else "adjusted_hectares"
            columns["users_accuracy_margin"] = self.adjusted.users.margin
            for name, estimate in (
                ("adjusted_producers_accuracy", self.adjusted.producers),
                (area, self.adjusted.area),
            ):
                columns[name], columns[f"{name}_margin"] = estimate
        known = {name: values for name, values in columns.items() if values is not None}
        return pd.DataFrame(known, pd.Index(self.legend.names, name="class"))

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for what is undefined."""
        values: dict[str, Any] = {
            "method": self.method,
            "n": self.n,
            "overall_accuracy": self.overall_accuracy,
            "average_accuracy": self.average_accuracy,
            "kappa": _plain(self.kappa),
        }
        if self.adjusted:
            values["adjusted_overall_accuracy"] = _plain(float(self.adjusted.overall.value))
            values["adjusted_overall_accuracy_margin"] = _plain(float(self.adjusted.overall.margin))
        rows = self.per_class.rename_axis("name").reset_index().to_dict("records")
        return values | {
            "classes": [{key: _plain(value) for key, value in row.items()} for row in rows],
            "confusion": self.matrix.tolist(),
            "counts": dict(self.counts),
            "notes": list(self.notes),
        }

    def _headlines(self) -> list[str]:
        kappa = "undefined" if np.isnan(self.kappa) else f"{self.kappa:.3f}"
        lines = [
            f"Overall accuracy {self.overall_accuracy:.1%}, average accuracy {self.average_accuracy:.1%}, "
            f"kappa {kappa}",
            f"From {self.n:,} labels: {self.method}.",
        ]
        if self.adjusted:
            overall = _written(float(self.adjusted.overall.value), float(self.adjusted.overall.margin), ".1%")
            lines.append(f"Area-weighted overall accuracy {overall}. Intervals are 95%.")
        return lines

    def _shown(self) -> pd.DataFrame:
        table = self.per_class
        shown = pd.DataFrame({"code": table["code"].to_numpy()}, table.index.rename(None))
        for name in (name for name in _HEADINGS if name in table):
            form = ".1%" if "accuracy" in name else ",.2f" if "hectares" in name else ",.0f"
            margins = table.get(f"{name}_margin", [np.nan] * len(table))
            shown[_HEADINGS[name]] = [
                _written(*pair, form) for pair in zip(table[name], margins, strict=True)
            ]
        return shown

    def __repr__(self) -> str:
        parts = ["\n".join(self._headlines())]
        with pd.option_context("display.unicode.east_asian_width", True):
            parts.append(self._shown().to_string())
            if len(self.matrix) <= _MOST_PRINTED:
                # Columns go by code, since names would make the lines too long.
                matrix = pd.DataFrame(self.matrix, self.legend.names, self.legend.codes)
                parts.append(f"True classes (rows) by mapped code (columns):\n{matrix.to_string()}")
        return "\n\n".join(filter(None, [*parts, "\n".join(self.notes)]))

    def _repr_html_(self) -> str:
        head, notes = (
            "".join(f"<p>{escape(line)}</p>" for line in x) for x in (self._headlines(), self.notes)
        )
        body = head + self._shown().to_html() + self.confusion.to_html() + notes
        # Notebooks typeset whatever stands between dollar signs, unless an element parts them.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body.replace("$", "<span>$</span>")}</div>'


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and np.isnan(value) else value


def _written(value: float, margin: float, form: str) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:{form}}" + ("" if np.isnan(margin) else f" +/- {margin:{form}}")
