"""Test the paper's three claims, with a figure each in docs/figures: python -m benchmarks.claims

Every method is per pixel, without the ring, and followed by 1-NN, so only the reducer differs.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks import labelled
from ldtsa_dask import LDTSA
from ldtsa_dask.kernels.threads import single_threaded

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
DRAWS, TESTED = 5, 3000
LABELS, COMPONENTS = (3, 5, 10, 20, 30, 60), (2, 4, 8, 12, 20, 30, 50)
SOLVERS = {"ratio": {}, "orthogonal": {"solver": "orthogonal", "compactness": 1, "margin": 1}}


def reducers(components=20):
    """Each gives its best components first, and `accuracies` keeps as many as it is asked for."""
    ours = {f"LDTSA {name}": LDTSA(components, **options) for name, options in SOLVERS.items()}
    lda = LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto")
    return ours | {"PCA": PCA(), "LDA": lda, "all bands": FunctionTransformer()}


def accuracies(data, per_class, methods, components=(20,)):
    """Mean overall accuracy in percent, with a row for each number of components."""
    rows = []
    for seed in range(DRAWS):
        train = data.draw(per_class, seed)
        test = np.flatnonzero(data.tested(train))
        test = np.random.default_rng(seed).permutation(test)[:TESTED]
        spectra, y = data.cube.reshape(len(data.cube), -1).T, train[train > 0]
        scaler = StandardScaler().fit(known := spectra[train.ravel() > 0].astype(float))
        known, unknown = scaler.transform(known), scaler.transform(spectra[test].astype(float))
        for name, reducer in methods.items():
            fitted, asked = reducer.fit(known, y).transform(known), reducer.transform(unknown)
            for count in components:
                kept = slice(None if name == "all bands" else count)
                score = (
                    KNeighborsClassifier(1)
                    .fit(fitted[:, kept], y)
                    .score(asked[:, kept], data.truth.flat[test])
                )
                rows.append((count, name, 100 * score))
    table = pd.DataFrame(rows, columns=["components", "method", "accuracy"])
    return table.pivot_table("accuracy", "components", "method", sort=False)


def by_labels(data):
    return pd.DataFrame({n: accuracies(data, n, reducers()).iloc[0] for n in LABELS}).T


def by_components(data):
    return accuracies(data, 30, reducers(max(COMPONENTS)), COMPONENTS)


def by_term(data):
    """The tangent term is switched off by outweighing it a million times with the other two."""
    methods = {}
    for solver, options in SOLVERS.items():
        full = LDTSA(**options).get_params()
        heavy = {term: 1e6 * full[term] for term in ("compactness", "margin")}
        # The ratio solver maximises the margin, so it has no answer without one.
        changes = {"all terms": {}, "no tangent": heavy, "no compactness": {"compactness": 0}}
        changes |= {"no margin": {"margin": 0}} if solver == "orthogonal" else {}
        methods |= {f"{solver}, {name}": LDTSA(**full | change) for name, change in changes.items()}
    methods |= {name: rival for name, rival in reducers().items() if not isinstance(rival, LDTSA)}
    return accuracies(data, 30, methods)


def main():
    scenes = {
        "Indian Pines": labelled.indian_pines(),
        "Houston": labelled.houston(),
        "Potsdam": labelled.potsdam(),
        "Jasper Ridge": labelled.jasper_ridge(),
    }
    FIGURES.mkdir(exist_ok=True)
    claims = {
        "labels": (by_labels, "labels a class"),
        "components": (by_components, "components"),
        "terms": (by_term, ""),
    }
    for claim, (measure, along) in claims.items():
        figure = Figure((11, 3), layout="constrained")
        panels = figure.subplots(1, len(scenes), sharey=not along)
        for axes, (name, data) in zip(panels, scenes.items(), strict=True):
            table = measure(data)
            print(f"\n{name}, by {claim}\n{table.T.round(1).to_string()}", flush=True)
            if along:
                axes.plot(table.index, table, marker=".", label=table.columns)
                axes.set(xscale="log", xlabel=along)
                axes.set_xticks(table.index, table.index)
                axes.minorticks_off()
            else:
                axes.plot(table.iloc[0, ::-1], table.columns[::-1], "o")
                axes.set(xlabel="overall accuracy, %")
            axes.set_title(name)
            axes.grid(alpha=0.3)
        if along:
            panels[0].set_ylabel("overall accuracy, %")
            figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
        figure.savefig(FIGURES / f"claim-{claim}.png", dpi=80)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    with single_threaded():
        main()
