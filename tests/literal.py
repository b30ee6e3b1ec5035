"""LDTSA exactly as docs/method.md writes it: slow, a sample at a time, and sharing no code."""

import numpy as np
import scipy.linalg


def standardised(X, standardize=True):
    """The table on its varying bands, which those are, and each one's divisor."""
    X = np.asarray(X, float)
    usable = np.ptp(X, axis=0) > 0
    deviation = X.std(axis=0)[usable] if standardize else np.ones(usable.sum())
    return (X - X.mean(axis=0))[:, usable] / deviation, usable, deviation


def neighbours(X, y, i, n_same, n_other, standardize=True):
    _, usable, deviation = standardised(X, standardize)
    X = np.asarray(X, float)[:, usable]
    order = np.argsort((((X - X[i]) / deviation) ** 2).sum(axis=1), kind="stable")
    order = order[order != i]
    return order[y[order] == y[i]][:n_same], order[y[order] != y[i]][:n_other]


def blocks(X, y, n_same=8, n_other=16, tangent_dim=2, standardize=True):
    Z = standardised(X, standardize)[0]
    T, C, M = np.zeros((3, Z.shape[1], Z.shape[1]))
    for i in range(len(Z)):
        same, other = neighbours(X, y, i, n_same, n_other, standardize)
        for j in other:
            M += np.outer(Z[j] - Z[i], Z[j] - Z[i]) / len(other)
        for j in same:
            C += np.outer(Z[j] - Z[i], Z[j] - Z[i]) / len(same)
        if len(same):
            P = Z[[i, *same]] - Z[[i, *same]].mean(axis=0)
            V = np.linalg.svd(P)[0][:, : min(tangent_dim, len(same) - 1)]
            R = (np.eye(len(P)) - V @ V.T) @ P
            T += R.T @ R / len(same)
    return T / len(Z), C / len(Z), M / len(Z)


def fit(X, y, n_components, solver, ring=None, compactness=0.1, margin=0.1, shrinkage=0.1, **patches):
    """Components in the units of X, and eigenvalues."""
    _, usable, deviation = standardised(X, patches.get("standardize", True))
    T, C, M = blocks(X, y, **patches)
    W = T + compactness * C
    trace = np.trace(W)
    if ring is not None:
        N = ring[usable][:, usable] / np.outer(deviation, deviation)
        W = W + 5 * trace * N / np.trace(N)
    if solver == "orthogonal":
        values, vectors = np.linalg.eigh(W - margin * M)
    else:
        W = W / trace
        values, vectors = scipy.linalg.eigh(M, W + shrinkage * np.trace(W) / len(W) * np.eye(len(W)))
        values, vectors = values[::-1], (vectors * np.sqrt(np.abs(values)))[:, ::-1]
    rows = [v * np.sign(v[np.abs(v).argmax()]) / deviation for v in vectors.T[:n_components]]
    components = np.zeros((len(rows), len(usable)))
    components[:, usable] = rows
    return components, values[:n_components]


def table(n, bands, classes, seed=0):
    """Overlapping classes of correlated bands with unequal scales and an offset."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % classes)
    sources = (rng.normal(size=(classes, 5))[y] + rng.normal(size=(n, 5))) @ rng.normal(size=(5, bands))
    return (sources + 0.2 * rng.normal(size=(n, bands))) * rng.uniform(1, 50, bands) + 1000, y
