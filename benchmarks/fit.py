"""`LDTSA.fit` against scikit-learn, side by side in one run: python -m benchmarks.fit"""

from functools import partial

import numpy as np
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.neighbors import NearestNeighbors

from benchmarks.cubes import spectra
from benchmarks.harness import header, row, seconds, workers
from ldtsa_dask import LDTSA

BANDS, CLASSES = 200, 16


def search(X):
    NearestNeighbors(n_neighbors=24, algorithm="brute").fit(X).kneighbors(X)


def ltsa(X):
    LocallyLinearEmbedding(n_neighbors=24, n_components=20, method="ltsa", random_state=0).fit(X)


def main():
    X, y = spectra(50_000, BANDS, CLASSES, 0)
    noise = np.random.default_rng(0).standard_normal(X.shape, "float32")
    cases = [
        ("50,000 spectra", X, "24-neighbour search", search),
        ("50,000 Gaussian noise", noise, "24-neighbour search", search),
        ("5,000 spectra", X[:5000], "LTSA", ltsa),
    ]
    header("Samples of 200 bands", "Scheduler", "`LDTSA.fit`, s", "scikit-learn", "s", "Speed-up")
    for name, table, peer_name, peer in cases:
        theirs = seconds(partial(peer, table), 2)
        fit = partial(LDTSA().fit, table, y[: len(table)])
        times = {"threads": seconds(fit)}
        with workers():
            times["two workers"] = seconds(fit)
        for scheduler, ours in times.items():
            row(name, scheduler, ours, peer_name, theirs, f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
