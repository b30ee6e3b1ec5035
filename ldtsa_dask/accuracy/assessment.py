"""An accuracy assessment, and its forms as tables and JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import LdtsaError
from ..scene.legend import Legend
from . import display, metrics
from .intervals import Cells, Interval, intervals_of, share_interval


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Assessment:
    """How well a map agrees with reference labels. Accuracies are shares from 0 to 1.

    Intervals are 95% and count fields (polygons, patches or clusters of points), not pixels.

    Attributes
    ----------
    matrix : ndarray of shape (classes, classes)
        Counts, with a row for each true class and a column for each mapped one, in the legend's order.
    legend : the classes, with "unknown" if that was mapped. No label truly is unknown.
    method : what was compared.
    overall_accuracy, overall_interval : the share of the labels that the map gets right, and (low, high).
    average_interval, producers_interval, users_interval : (low, high) of the other accuracies.
    fields : the number of fields that the labels lie in.
    weighted : whether the overall accuracy weights the labels, and so differs from the matrix's.
    notes : sentences on what was left out and what may bias the result.
    pixels, hectares : ndarray of shape (classes,) or None
        Each class's extent on the map. There are no hectares without a CRS.
    adjusted : the error-adjusted estimates from a probability sample, or None.
    counts : labels that are "off_map", "on_nodata", "in_conflict" or "on_training" pixels.

    Examples
    --------
    >>> legend = Legend.of([1, 2], {1: "forest", 2: "water"})
    >>> report = Assessment.from_predictions([1, 1, 2, 2], [1, 1, 2, 1], legend, "four points")
    >>> report.overall_accuracy, [round(end, 2) for end in report.overall_interval]
    (0.75, [0.3, 0.95])
    """

    matrix: np.ndarray
    legend: Legend
    method: str
    overall_accuracy: float
    overall_interval: tuple[float, float]
    average_interval: tuple[float, float]
    producers_interval: Interval
    users_interval: Interval
    fields: int
    weighted: bool = False
    notes: tuple[str, ...] = ()
    pixels: np.ndarray | None = None
    hectares: np.ndarray | None = None
    adjusted: metrics.Adjusted | None = None
    counts: dict[str, int] = field(default_factory=dict)

    @classmethod
    def from_predictions(
        cls,
        truth: ArrayLike,
        predicted: ArrayLike,
        legend: Legend,
        method: str,
        groups: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> Assessment:
        """The assessment of true and predicted codes, each of shape (n,).

        Parameters
        ----------
        predicted : may hold `legend.unknown`, which counts as an error.
        groups : the field of each label. By default each label is a field of its own.
        weights : of each label in the overall accuracy and its interval. The rest stay plain counts.
        """
        truth = np.ravel(truth)
        predicted = _for_each_label(predicted, truth, "predicted classes")
        groups = np.arange(len(truth)) if groups is None else _for_each_label(groups, truth, "groups")
        if legend.unknown is not None and legend.unknown in truth:
            raise LdtsaError(f"A true class is {legend.unknown}, the code of unknown. Give it another code.")
        legend = legend.only({*legend.without_unknown().codes, *np.unique(truth), *np.unique(predicted)})
        true = np.searchsorted(legend.codes, truth)
        mapped = np.searchsorted(legend.codes, predicted)
        cells = Cells.of(groups, true, mapped, np.ones(len(true)))
        weighted = None
        if weights is not None:
            weights = _for_each_label(weights, truth, "weights").astype(float)
            if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
                raise LdtsaError("Weights must be finite and not negative, and some must be above 0.")
            weighted = Cells.of(groups, true, mapped, weights)
        return cls.from_cells(cells, legend, method, weighted)

    @classmethod
    def from_cells(
        cls, cells: Cells, legend: Legend, method: str, weighted: Cells | None = None
    ) -> Assessment:
        """The assessment of sums over fields, whose classes are positions in the legend."""
        intervals = intervals_of(cells, len(legend.codes))
        overall = weighted or cells
        right = overall.true == overall.mapped
        return cls(
            matrix=cells.matrix(len(legend.codes)),
            legend=legend,
            method=method,
            overall_accuracy=float(overall.labels[right].sum() / overall.labels.sum()),
            overall_interval=share_interval(overall, right),
            average_interval=intervals.average,
            producers_interval=intervals.producers,
            users_interval=intervals.users,
            fields=round(cells.fields.sum()),
            weighted=weighted is not None,
        )

    @property
    def n(self) -> int:
        """The number of labelled pixels or points that were compared."""
        return int(self.matrix.sum())

    @property
    def average_accuracy(self) -> float:
        """The mean producer's accuracy of the classes that have labels."""
        return float(np.nanmean(metrics.producers(self.matrix)))

    @property
    def kappa(self) -> float:
        """Cohen's kappa."""
        return metrics.kappa(self.matrix)

    @property
    def unknown_share(self) -> float:
        """The share of the labels that are mapped as unknown. They count as errors."""
        return float(self.matrix[:, self._is_unknown].sum() / self.n)

    @property
    def unknown_map_share(self) -> float | None:
        """The share of the map's pixels with data that are unknown, or None if no map was read."""
        if self.pixels is None:
            return None
        return float(self.pixels[self._is_unknown].sum() / self.pixels.sum())

    @property
    def _is_unknown(self) -> np.ndarray:
        return np.array([code == self.legend.unknown for code in self.legend.codes])

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts, with a row for each true class and a column for each mapped one."""
        names = self.legend.names
        return pd.DataFrame(self.matrix, pd.Index(names, name="true"), pd.Index(names, name="mapped"))

    @property
    def per_class(self) -> pd.DataFrame:
        """A row a class. `_low` and `_high` are the ends of a 95% interval, and `_margin` half its width."""
        columns: dict[str, Any] = {"code": self.legend.codes, "reference": self.matrix.sum(axis=1)}
        for name, values, interval in (
            ("producers_accuracy", metrics.producers(self.matrix), self.producers_interval),
            ("users_accuracy", metrics.users(self.matrix), self.users_interval),
        ):
            columns[name] = np.where(self._is_unknown, np.nan, values)
            columns[f"{name}_low"] = np.where(self._is_unknown, np.nan, interval.low)
            columns[f"{name}_high"] = np.where(self._is_unknown, np.nan, interval.high)
        columns["pixels"] = self.pixels
        columns["hectares"] = self.hectares
        if self.adjusted:
            columns |= self._adjusted_columns(self.adjusted)
        known = {name: values for name, values in columns.items() if values is not None}
        return pd.DataFrame(known, pd.Index(self.legend.names, name="class"))

    def _adjusted_columns(self, adjusted: metrics.Adjusted) -> dict[str, np.ndarray]:
        area = "adjusted_pixels" if self.hectares is None else "adjusted_hectares"
        return {
            "users_accuracy_margin": adjusted.users.margin,
            "adjusted_producers_accuracy": adjusted.producers.value,
            "adjusted_producers_accuracy_margin": adjusted.producers.margin,
            area: adjusted.area.value,
            f"{area}_margin": adjusted.area.margin,
        }

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON, with None for what is undefined."""
        values: dict[str, Any] = {
            "method": self.method,
            "n": self.n,
            "fields": self.fields,
            "weighted": self.weighted,
            "overall_accuracy": self.overall_accuracy,
            "overall_interval": [float(end) for end in self.overall_interval],
            "average_accuracy": self.average_accuracy,
            "average_interval": [float(end) for end in self.average_interval],
            "kappa": _plain(self.kappa),
            "unknown_share": self.unknown_share,
            "unknown_map_share": self.unknown_map_share,
            "unknown_code": self.legend.unknown,
        }
        if self.adjusted:
            values["adjusted_overall_accuracy"] = float(self.adjusted.overall.value)
            values["adjusted_overall_accuracy_margin"] = float(self.adjusted.overall.margin)
        rows = self.per_class.rename_axis("name").reset_index().to_dict("records")
        values["classes"] = [{key: _plain(value) for key, value in row.items()} for row in rows]
        values["confusion"] = self.matrix.tolist()
        values["counts"] = dict(self.counts)
        values["notes"] = list(self.notes)
        return values

    def __repr__(self) -> str:
        return display.as_text(self)

    def _repr_html_(self) -> str:
        return display.as_html(self)


def _for_each_label(values: ArrayLike, truth: np.ndarray, what: str) -> np.ndarray:
    values = np.ravel(values)
    if len(values) != len(truth) or not len(truth):
        raise LdtsaError(f"Found {len(truth)} true classes and {len(values)} {what}; expected one for each.")
    return values


def _plain(value: Any) -> Any:
    return None if isinstance(value, float) and np.isnan(value) else value
