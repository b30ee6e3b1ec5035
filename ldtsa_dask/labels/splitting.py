"""Split labels into training and test labels that share no polygon, region or cluster."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import LdtsaError, listing
from ..kernels.regions import members
from .base import Labels
from .pixels import seed_of
from .reading.opening import open_labels


def split_labels(labels: Any, test_size: float = 0.3, random_state: int | None = 0) -> tuple[Labels, Labels]:
    """Hold out whole polygons, connected regions or clusters of points, class by class.

    A class with only one stays in training: a warning and `single_group` on both results name it.

    Parameters
    ----------
    labels : Labels, or anything that `open_labels` takes
    test_size : float
        The share of each class's area, or of its points, to hold out, as nearly as whole groups allow.
        Each side gets at least one group.
    random_state : int or None

    Returns
    -------
    train, test : Labels

    Examples
    --------
    >>> import numpy as np
    >>> train, test = split_labels(np.array([[1, 0, 1, 0, 1], [0, 0, 0, 0, 0], [2, 0, 2, 0, 2]]))
    >>> sorted(train.class_counts().items()), sorted(test.class_counts().items())
    ([(1, 2), (2, 2)], [(1, 1), (2, 1)])
    """
    if not 0 < test_size < 1:
        raise LdtsaError(f"test_size is a share between 0 and 1, such as 0.3, not {test_size!r}.")
    rng = np.random.default_rng(seed_of(random_state))
    labels = open_labels(labels)
    groups = labels.all_groups()
    held = np.zeros(len(groups.ids), bool)
    single = []
    for code, at in members(groups.codes).items():
        if len(at) == 1:
            single.append(code)
        else:
            at = rng.permutation(at)
            held[at[_nearest_share(groups.sizes[at], test_size)]] = True
    if not held.any():
        raise LdtsaError(
            "Every class lies in a single polygon, region or cluster, so nothing can be held out. "
            "Label each class in several places."
        )
    names = labels.legend_for(single).names
    if names:
        message = f"One polygon, region or cluster only, so in training and not tested: {listing(names)}."
        warnings.warn(message, stacklevel=2)
    train = labels.keeping(groups.ids[~held])
    test = labels.keeping(groups.ids[held])
    return replace(train, single_group=names), replace(test, single_group=names)


def _nearest_share(sizes: np.ndarray, share: float) -> list[int]:
    """Some but not all of the groups: in the order given, each that brings their size nearer to a share."""
    wanted = share * sizes.sum()
    taken: list[int] = []
    for n, size in enumerate(sizes.tolist()):
        if size < 2 * wanted and len(taken) < len(sizes) - 1:
            taken.append(n)
            wanted -= size
    return taken or [int(sizes.argmin())]
