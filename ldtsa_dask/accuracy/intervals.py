"""95% intervals for accuracies, counting fields and not pixels.

The pixels of a field tend to be right or wrong together. So an accuracy gets Wilson's interval for an
effective number of labels: the number of fields if each is wholly right or wholly wrong, and more as the
fields' accuracies prove to be alike.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .metrics import Z_95, ratio

#: The spread among fields is measured as if there were also this many wholly right and as many wholly
#: wrong ones. A few fields that agree by chance then cannot pass for many.
_PRIOR_FIELDS = 2


class Interval(NamedTuple):
    """The ends of 95% intervals; NaN where there is no label."""

    low: np.ndarray
    high: np.ndarray


class Intervals(NamedTuple):
    """The intervals of the average accuracy and of each class's."""

    average: tuple[float, float]
    producers: Interval
    users: Interval


class Cells(NamedTuple):
    """A table of cells. A cell is the labels of one field that are mapped as one class.

    Attributes
    ----------
    true, mapped : the two classes.
    labels : the cell's size.
    squares : its size squared.
    products : its size times its field's.
    fields : its share of its field, so that the total is the number of fields.
    """

    true: np.ndarray
    mapped: np.ndarray
    labels: np.ndarray
    squares: np.ndarray
    products: np.ndarray
    fields: np.ndarray

    @classmethod
    def of(cls, groups: np.ndarray, true: np.ndarray, mapped: np.ndarray, sizes: np.ndarray) -> Cells:
        """From batches of `sizes` labels. A field is the labels of one group and true class."""
        first, cell = distinct_rows(groups, true, mapped)
        sizes = np.bincount(cell, sizes, len(first))
        field = distinct_rows(groups[first], true[first])[1]
        whole = np.bincount(field, sizes)[field]
        shares = np.nan_to_num(ratio(sizes, whole))
        return cls(true[first], mapped[first], sizes, sizes**2, sizes * whole, shares)

    def independent(self) -> Cells:
        """The same labels, each as a field of its own. An entry then stands for many cells of size 1."""
        return self._replace(squares=self.labels, products=self.labels, fields=self.labels)

    def take(self, index: np.ndarray) -> Cells:
        return Cells(*(column[index] for column in self))

    def matrix(self, classes: int) -> np.ndarray:
        """The confusion matrix, where classes are positions from 0."""
        matrix = np.zeros((classes, classes), np.int64)
        np.add.at(matrix, (self.true, self.mapped), self.labels.astype(np.int64))
        return matrix


def distinct_rows(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a table given by its columns: one position of each distinct row, and each row's number."""
    order = np.lexsort(columns[::-1])
    new = np.zeros(len(order), bool)
    new[:1] = True
    for column in columns:
        ordered = column[order]
        new[1:] |= ordered[1:] != ordered[:-1]
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.cumsum(new) - 1
    return order[new], numbers


def wilson(share: ArrayLike, count: ArrayLike) -> Interval:
    """Wilson's score interval for a share of `count` independent trials."""
    share = np.asarray(share, float)
    prior = ratio(np.array(Z_95**2), np.asarray(count, float))
    middle = (share + prior / 2) / (1 + prior)
    margin = np.sqrt(prior * share * (1 - share) + prior**2 / 4) / (1 + prior)
    # Rounding must not leave a share of 0 or 1 outside its own interval.
    return Interval(np.clip(middle - margin, 0, share), np.clip(middle + margin, share, 1))


def share_interval(cells: Cells, right: np.ndarray) -> tuple[float, float]:
    """The interval for the share of all labels that lie in the cells marked `right`, one a field at most."""
    low, high = _by_group(cells, right, cells.products, np.zeros(len(right), int), 1)
    return float(low[0]), float(high[0])


def intervals_of(cells: Cells, classes: int) -> Intervals:
    """The intervals of the classes' accuracies, where classes are positions from 0."""
    right = cells.true == cells.mapped
    # The average accuracy is the overall one with each class's labels weighted to a total of 1.
    weight = 1 / np.bincount(cells.true, cells.labels)[cells.true]
    balanced = cells._replace(
        labels=cells.labels * weight, squares=cells.squares * weight**2, products=cells.products * weight**2
    )
    return Intervals(
        average=share_interval(balanced, right),
        producers=_by_group(cells, right, cells.products, cells.true, classes),
        # Among the labels mapped as one class, each cell is all that there is of its field.
        users=_by_group(cells, right, cells.squares, cells.mapped, classes),
    )


def _by_group(cells: Cells, right: np.ndarray, products: np.ndarray, key: np.ndarray, count: int) -> Interval:
    """An interval for the share of right labels among the cells of each `key`."""

    def summed(values: np.ndarray) -> np.ndarray:
        return np.bincount(key, values, count)

    def summed_right(values: np.ndarray) -> np.ndarray:
        return summed(np.where(right, values, 0))

    labels = summed(cells.labels)
    share = ratio(summed_right(cells.labels), labels)
    size_squares = summed(products)
    # Kish's number: fields of unequal size are worth fewer.
    fields = ratio(labels**2, size_squares)
    prior_total = 2 * _PRIOR_FIELDS
    centre = (fields * share + _PRIOR_FIELDS) / (fields + prior_total)
    residuals = summed_right(cells.squares) - 2 * centre * summed_right(products) + centre**2 * size_squares
    observed = fields * ratio(residuals, size_squares)
    prior = _PRIOR_FIELDS * (centre**2 + (1 - centre) ** 2)
    spread = (observed + prior) / (fields + prior_total)
    return wilson(share, fields * centre * (1 - centre) / spread)


def around(share: float, margin: float) -> tuple[float, float]:
    """The ends of an interval for a share, within 0 to 1."""
    return max(share - margin, 0.0), min(share + margin, 1.0)


def written(value: float, low: float, high: float) -> str:
    """An accuracy with its interval, such as `91.2% (85.0 to 95.1)`."""
    return f"{value:.1%} ({100 * low:.1f} to {100 * high:.1f})"
