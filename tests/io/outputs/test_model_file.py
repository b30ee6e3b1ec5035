import json

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import ldtsa_dask as ld
from tests.scenes import fields, scattered

SCENE, TRUTH = fields(30, 30)
LABELS = scattered(TRUTH, 8)


class Homemade(LogisticRegression):
    pass


def saved(tmp_path, **options):
    model = ld.SceneClassifier(**{"context": 0} | options).fit(SCENE, LABELS)
    model.save(tmp_path / "model.npz")
    return model, tmp_path / "model.npz"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"context": 2},
        {"reducer": ld.LDTSA(3, solver="orthogonal")},
        {"reducer": PCA(3), "classifier": RandomForestClassifier(5)},
        {"reducer": make_pipeline(StandardScaler(), ld.LDTSA(3)), "classifier": SVC()},
        {"classifier": KNeighborsClassifier(1)},
        {"classifier": HistGradientBoostingClassifier(max_iter=3, min_samples_leaf=2)},
        {"classifier": MLPClassifier((4,), max_iter=5)},
    ],
    ids=str,
)
def test_a_loaded_model_is_the_saved_one(tmp_path, options):
    model, path = saved(tmp_path, **options)
    loaded = ld.SceneClassifier.load(path)
    assert loaded.apply(SCENE).compute().identical(model.apply(SCENE).compute())
    assert (loaded.summary_, loaded.settings_, repr(loaded)) == (model.summary_, model.settings_, repr(model))
    assert not any(array.dtype.hasobject for array in np.load(path, allow_pickle=False).values())


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    with pytest.raises(ld.LdtsaError, match="cannot be saved without pickle"):
        saved(tmp_path, reducer=FunctionTransformer(lambda X: X[:, :3]))
    assert not list(tmp_path.iterdir())


def test_unknown_types_load_only_when_trusted(tmp_path):
    _, path = saved(tmp_path, classifier=Homemade())
    with pytest.raises(ld.LdtsaError, match="Homemade.*trusted"):
        ld.SceneClassifier.load(path)
    assert type(ld.SceneClassifier.load(path, trusted=[f"{__name__}.Homemade"]).classifier) is Homemade


def test_saving_replaces_only_on_request(tmp_path):
    model, path = saved(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite"):
        model.save(path)
    model.save(path, overwrite=True)


def test_other_damaged_and_newer_files_are_explained(tmp_path):
    _, path = saved(tmp_path)
    arrays = dict(np.load(path))
    path.write_bytes(path.read_bytes()[:900])
    np.savez(tmp_path / "other.npz", a=[1])
    for wrong in (path, tmp_path / "other.npz"):
        with pytest.raises(ld.LdtsaError, match="not a model file, or is damaged"):
            ld.SceneClassifier.load(wrong)
    header = json.loads(arrays["ldtsa_model"].tobytes()) | {"format": 99}
    np.savez(path, **arrays | {"ldtsa_model": np.frombuffer(json.dumps(header).encode(), "u1")})
    with pytest.raises(ld.LdtsaError, match="format 99.*Upgrade"):
        ld.SceneClassifier.load(path)


def with_header(path, text):
    np.savez_compressed(path, **dict(np.load(path)) | {"ldtsa_model": np.frombuffer(text.encode(), "u1")})


@pytest.mark.parametrize(
    "header",
    ["", "{}", "[]", '{"format": 0}', '{"format": 2, "parts": [], "content": {"dict": {}}}', "[" * 5000],
    ids=lambda header: header[:20],
)
def test_a_broken_header_is_refused_by_name(tmp_path, header):
    _, path = saved(tmp_path)
    with_header(path, header)
    with pytest.raises(ld.LdtsaError, match="model.npz is not a model file, or is damaged"):
        ld.SceneClassifier.load(path)


def test_padding_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    _, path = saved(tmp_path)
    arrays = dict(np.load(path))
    with_header(path, " " * (20 << 20))
    with pytest.raises(ld.LdtsaError, match="model.npz has a header of 20.*limit.*16"):
        ld.SceneClassifier.load(path)
    np.savez_compressed(path, **arrays, padding=np.zeros(70 << 20, "u1"))
    monkeypatch.delattr(np.lib.npyio.NpzFile, "__getitem__")
    with pytest.raises(ld.LdtsaError, match="model.npz would unpack .* to 70.*limit"):
        ld.SceneClassifier.load(path)


def test_a_file_names_no_module_of_today(tmp_path):
    _, path = saved(tmp_path, reducer=make_pipeline(StandardScaler(), ld.LDTSA(3)))
    content = b"".join(array.tobytes() for array in np.load(path).values())
    assert b"ldtsa_dask.estimator" in content
    assert ld.LDTSA.__module__.encode() not in content
