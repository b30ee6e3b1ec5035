"""Every accuracy target, with the peers beside it: python -m benchmarks.accuracy [SECTION...]

Sections: pines, others, generated, polygons, time. The real scenes come from LDTSA_TEST_DATA.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy import ndimage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import ldtsa_dask as ld
from benchmarks import labelled
from ldtsa_dask.kernels.threads import single_threaded
from ldtsa_dask.validation import estimate

OURS, PER_PIXEL = "ldtsa-dask", "ldtsa-dask, context=0"
PUBLISHED = {5: 80.3, 10: 87.7, 20: 95.0, 30: 96.7}
WITHOUT_CONTEXT = {5: 60, 10: 67, 20: 73, 30: 76}
DRAWS = {10: 10, 100: 4}


def svm(bands):
    grid = {"C": 10.0 ** np.arange(5), "gamma": 10.0 ** np.arange(-3, 2) / bands}
    return make_pipeline(StandardScaler(), GridSearchCV(SVC(), grid, cv=3))


def peers(bands):
    lda, nearest = LinearDiscriminantAnalysis(solver="eigen", shrinkage="auto"), KNeighborsClassifier(1)
    return {
        "all bands, 1-NN": make_pipeline(StandardScaler(), nearest),
        "random forest": RandomForestClassifier(random_state=0),
        "RBF SVM, grid-searched": svm(bands),
        "shrinkage LDA": lda,
        "shrinkage LDA, 1-NN": make_pipeline(lda, nearest),
        "LDTSA orthogonal, 1-NN": make_pipeline(
            ld.LDTSA(solver="orthogonal", compactness=1, margin=1), nearest
        ),
        "LDTSA ratio, 1-NN": make_pipeline(ld.LDTSA(), nearest),
    }


def mean_filtered(cube):
    """The 9 x 9 mean of the pixels that hold data."""
    valid = ndimage.uniform_filter((~np.isnan(cube[0])).astype(np.float32), 9, mode="constant")
    return ndimage.uniform_filter(np.nan_to_num(cube), (1, 9, 9), mode="constant") / np.maximum(valid, 1e-6)


def calibration_error(confidence, correct):
    """The mean gap between confidence and accuracy, over ten equal bins of confidence."""
    bins = np.minimum((confidence * 10).astype(int), 9)
    return np.abs(np.bincount(bins, confidence - correct)).sum() / len(confidence)


def ours(data, train, name, **options):
    model, test = data.fit(train, **options), data.tested(train)
    result = model.apply(data.scene, ["classes", "confidence"]).compute()
    correct = result["classes"].values[test] == data.truth[test]
    error = calibration_error(result["confidence"].values[test], correct)
    return {name: 100 * correct.mean(), f"{name}: calibration error": 100 * error}, model


def column(runs):
    """Mean overall accuracy in percent of every method, over some pairs of a scene and a training map."""
    rows, levels = [], []
    for data, train in runs:
        (row, model), test = ours(data, train, OURS), data.tested(train)
        row |= ours(data, train, PER_PIXEL, context=0)[0]
        levels.append(model.settings_["context"])
        for suffix, cube in (("", data.cube), (", 9 x 9 mean", mean_filtered(data.cube))):
            known, unknown = (cube[:, mask].T.astype(float) for mask in (train > 0, test))
            with single_threaded():
                for name, peer in peers(len(cube)).items():
                    row[name + suffix] = 100 * peer.fit(known, train[train > 0]).score(
                        unknown, data.truth[test]
                    )
        rows.append(row)
    means = pd.DataFrame(rows).mean()
    means["best per-pixel peer"] = means[list(peers(1))].max()
    means["commonest context level"] = np.bincount(levels).argmax()
    return means


def show(title, columns, verdicts):
    table = pd.DataFrame(columns)
    print(f"\n## {title}\n\n| | {' | '.join(table)} |\n|---{'|---' * table.shape[1]}|")
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(format(v, '.0f' if 'level' in name else '.1f') for v in row)} |")
    for name, passes in verdicts.items():
        print(
            f"| {name} | {' | '.join({True: 'pass', False: 'MISS', None: ''}[p] for p in passes)} |",
            flush=True,
        )


def pines():
    data, splits = labelled.indian_pines(), labelled.splits()
    columns = {str(n): column((data, train) for train in splits[f"train_{n}"]) for n in PUBLISHED}
    columns["disjoint"] = column([(data, splits["disjoint_train"])])
    default = [columns[str(n)][OURS] > least for n, least in PUBLISHED.items()]
    alone = [columns[str(n)][PER_PIXEL] >= least for n, least in WITHOUT_CONTEXT.items()]
    verdicts = {"target": [*default, columns["disjoint"][OURS] >= 90], "target, context=0": [*alone, None]}
    show("Indian Pines, by labels a class", columns, verdicts)


def others():
    loaders = {
        "Potsdam": labelled.potsdam,
        "NC Landsat": labelled.nc_landsat,
        "Jasper": labelled.jasper_ridge,
        "Houston": labelled.houston,
    }
    columns = {}
    for name, load in loaders.items():
        data = load()
        for n, draws in DRAWS.items():
            columns[f"{name} {n}"] = column((data, data.draw(n, seed)) for seed in range(draws))
    passes = [means[OURS] >= means["best per-pixel peer"] - 1 for means in columns.values()]
    show("Other real scenes, by labels a class", columns, {"within a point of the best peer": passes})


def generated():
    columns = {}
    for make in (labelled.fields, labelled.town):
        scenes = [make(seed) for seed in range(4)]
        for n in DRAWS:
            columns[f"{make.__name__} {n}"] = column((data, data.draw(n, 0)) for data in scenes)
    passes = [100 - means[OURS] <= (100 - means["best per-pixel peer"]) / 2 for means in columns.values()]
    show("Generated scenes, by labels a class", columns, {"half the best peer's errors": passes})


def polygons():
    """Train on some whole patches and test on the others, beside the estimate made without the test."""
    columns = {}
    for name, data in (("NC Landsat", labelled.nc_landsat()), ("fields", labelled.fields(0))):
        rows = []
        for seed in range(5):
            rng, train = np.random.default_rng(seed), data.truth.copy()
            for code in np.unique(data.truth[data.truth > 0]):
                patches, count = ndimage.label(data.truth == code, np.ones((3, 3)))
                train[np.isin(patches, 1 + rng.choice(count, count // 3, replace=False))] = 0
            row, model = ours(data, train, OURS)
            row["its default estimate"] = (
                100 * estimate(model, data.scene, model.samples_)["LDTSA"].overall_accuracy
            )
            row |= ours(data, train, PER_PIXEL, context=0)[0]
            rows.append(row | ours(data, data.draw(100, seed), f"{OURS}, scattered pixels")[0])
        columns[name] = pd.DataFrame(rows).mean()
    show("A third of the patches held out", columns, {})


def fit_time():
    data, train = labelled.indian_pines(), labelled.splits()["train_30"][0]
    X, y = data.cube[:, train > 0].T.astype(float), train[train > 0]
    jobs = {"default fit": lambda: data.fit(train), "SVM grid search": lambda: svm(X.shape[1]).fit(X, y)}
    seconds = dict.fromkeys(jobs, np.inf)
    for name, job in 3 * list(jobs.items()):
        start = time.perf_counter()
        job()
        seconds[name] = min(seconds[name], time.perf_counter() - start)
    seconds["ratio"] = seconds["default fit"] / seconds["SVM grid search"]
    show("Fit time, Indian Pines 30", {"seconds": seconds}, {"ratio at most 5": [seconds["ratio"] <= 5]})


SECTIONS = {"pines": pines, "others": others, "generated": generated, "polygons": polygons, "time": fit_time}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
