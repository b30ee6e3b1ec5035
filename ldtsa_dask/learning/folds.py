"""Divide labelled pixels for cross-validation, keeping polygons and blocks whole."""

from __future__ import annotations

import numpy as np

FOLDS = 5
#: The fold of pixels that always train, because their class would otherwise vanish from a fit.
NEVER = -1


def folds_of(codes: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Each pixel's fold. Groups go whole, largest first, to the fold that holds least of their classes."""
    members = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((members.max() + 1, codes.max() + 1))
    np.add.at(counts, (members, codes), 1)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    held, fold_of = np.zeros((FOLDS, counts.shape[1])), np.zeros(len(counts), int)
    for group in shuffled[np.argsort(-shares.max(axis=1)[shuffled], kind="stable")]:
        fold_of[group] = np.lexsort((held.sum(axis=1), held @ shares[group]))[0]
        held[fold_of[group]] += shares[group]
    # In a block of several classes, only the pixels of such a class stay behind.
    return np.where((held > 0).sum(axis=0)[codes] < 2, NEVER, fold_of[members])


def halved(codes: np.ndarray, groups: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Groups in which a class's only polygon is cut in two, so that the class has a say in the settings."""
    pieces = 2 * np.unique(groups, return_inverse=True)[1]
    for code in np.unique(codes):
        at = np.flatnonzero(codes == code)
        if np.ptp(groups[at]) == 0:
            along = max(rows[at], cols[at], key=np.ptp)
            pieces[at[np.argsort(along, kind="stable")[(len(at) + 1) // 2 :]]] += 1
    return pieces


def thinned(codes: np.ndarray, limit: int, seed: int) -> np.ndarray:
    """Sorted positions of about `limit` pixels: classes keep their shares, but small ones are spared."""
    counts = np.bincount(codes)
    quotas = np.maximum(np.ceil(counts * limit / len(codes)), max(limit // (4 * len(counts)), 2)).astype(int)
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    by_class = np.split(shuffled[np.argsort(codes[shuffled], kind="stable")], counts.cumsum()[:-1])
    return np.sort(np.concatenate([members[:quota] for members, quota in zip(by_class, quotas, strict=True)]))
