"""`LDTSA.fit` against scikit-learn, side by side in one run: python -m benchmarks.fit"""

import time
from functools import partial

import numpy as np
from distributed import Client, LocalCluster
from sklearn.manifold import LocallyLinearEmbedding
from sklearn.neighbors import NearestNeighbors

from benchmarks.cubes import spectra
from ldtsa_dask import LDTSA

BANDS, CLASSES = 200, 16


def seconds(job, repeats):
    """The best wall time, so that neither side pays for compiling or importing."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def search(X):
    NearestNeighbors(n_neighbors=24, algorithm="brute").fit(X).kneighbors(X)


def ltsa(X):
    LocallyLinearEmbedding(n_neighbors=24, n_components=20, method="ltsa", random_state=0).fit(X)


def main():
    X, y = spectra(50_000, BANDS, CLASSES, 0)
    noise = np.random.default_rng(0).standard_normal(X.shape, "float32")
    cases = [
        ("50,000 spectra", X, "24-neighbour search", search, 2),
        ("50,000 Gaussian noise", noise, "24-neighbour search", search, 2),
        ("5,000 spectra", X[:5000], "LTSA", ltsa, 20),
    ]
    print("| Samples of 200 bands | Scheduler | LDTSA.fit, s | scikit-learn | s | Ratio | Target |")
    print("|---|---|---|---|---|---|---|")
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        for name, table, peer_name, peer, target in cases:
            theirs = seconds(partial(peer, table), 2)
            fit = partial(LDTSA().fit, table, y[: len(table)])
            times = {"threads": seconds(fit, 3)}
            with Client(cluster):
                times["two workers"] = seconds(fit, 3)
            for scheduler, ours in times.items():
                print(
                    f"| {name} | {scheduler} | {ours:.2f} | {peer_name} | {theirs:.2f} "
                    f"| {theirs / ours:.1f}x | {target}x |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
