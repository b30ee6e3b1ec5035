"""Grow extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), best split first."""

import numpy as np

from .compiling import compiled


@compiled
def _best_split(
    features: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    members: np.ndarray,
    totals: np.ndarray,
    tries: int,
) -> tuple[float, int, float]:
    """The fall in Gini impurity, the feature and the threshold of the best of some random splits.

    `members` are the samples in a leaf. Their weight in each class is written to `totals`.
    """
    totals[:] = 0
    for sample in members:
        totals[codes[sample]] += weights[sample]
    weight = totals.sum()
    purity = (totals * totals).sum() / weight
    best = (0.0, 0, 0.0)
    if purity > weight * (1 - 1e-9):
        return best
    below = np.empty_like(totals)
    for _ in range(tries):
        feature = np.random.randint(len(features))  # noqa: NPY002  (numba's own, one for each thread)
        values = features[feature]
        low = high = values[members[0]]
        for sample in members:
            low = min(low, values[sample])
            high = max(high, values[sample])
        threshold = np.float32(low + (high - low) * np.random.random())  # noqa: NPY002
        if not threshold < high:
            continue
        below[:] = 0
        for sample in members:
            below[codes[sample]] += weights[sample] if values[sample] <= threshold else 0.0
        weight_below = squares_below = squares_above = 0.0
        for code in range(len(totals)):
            weight_below += below[code]
            squares_below += below[code] ** 2
            squares_above += (totals[code] - below[code]) ** 2
        gain = squares_below / weight_below + squares_above / (weight - weight_below) - purity
        if gain > best[0]:
            best = (gain, feature, np.float64(threshold))
    return best


@compiled
def _partition(members: np.ndarray, values: np.ndarray, threshold: float) -> int:
    """Move the members whose value is at most the threshold to the front, and count them."""
    count = 0
    for place in range(len(members)):
        if values[members[place]] <= threshold:
            members[place], members[count] = members[count], members[place]
            count += 1
    return count


@compiled
def grow(
    features: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    tries: int,
    seed: int,
    rows: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill the arrays of a `Forest` from (feature, sample) float32 values and positive weights.

    A tree that needs fewer splits than there is room for leaves the other entries as they are.
    """
    np.random.seed(seed)  # noqa: NPY002
    trees, splits = rows.shape
    totals = np.empty(shares.shape[1])
    for tree in range(trees):
        order = np.arange(len(codes))
        # For each leaf: its samples' place in `order`, and its best split.
        starts = np.zeros(splits + 1, np.intp)
        stops = np.full(splits + 1, len(codes))
        gains = np.zeros(splits + 1)
        best_rows = np.zeros(splits + 1, np.intp)
        best_thresholds = np.zeros(splits + 1)
        parent = 0
        for newest in range(splits + 1):
            for leaf in (parent, newest):
                members = order[starts[leaf] : stops[leaf]]
                found = _best_split(features, codes, weights, members, totals, tries)
                gains[leaf], best_rows[leaf], best_thresholds[leaf] = found
                total = totals.sum()
                for code in range(len(totals)):
                    shares[tree, code, leaf] = totals[code] / total
                if newest == 0:
                    break
            parent = int(gains.argmax())
            if newest == splits or gains[parent] <= 0:
                break
            rows[tree, newest] = best_rows[parent]
            thresholds[tree, newest] = best_thresholds[parent]
            leaves[tree, newest] = parent
            members = order[starts[parent] : stops[parent]]
            middle = starts[parent] + _partition(
                members, features[best_rows[parent]], best_thresholds[parent]
            )
            starts[newest + 1] = middle
            stops[newest + 1] = stops[parent]
            stops[parent] = middle
