import pytest

from ldtsa_dask.app import recipe
from ldtsa_dask.app.cluster import config
from ldtsa_dask.app.settings import Settings, load
from ldtsa_dask.errors import LdtsaError


class Inner(Settings):
    count: int = 1


class Outer(Settings):
    name: str
    inner: Inner = Inner()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "a.yaml").write_text("name: 水稻\r\ninner: {count: 010}\r\n", encoding)
    assert load(tmp_path / "a.yaml", Outer) == Outer(name="水稻", inner=Inner(count=10))


@pytest.mark.parametrize("text", ["12:00:00", "0123", "2020", "1.10", "1_000", "NO", "true", "2024-06-01"])
def test_text_stays_as_it_was_typed(tmp_path, text):
    (tmp_path / "a.yaml").write_text(f"name: {text}")
    name = load(tmp_path / "a.yaml", Outer).name
    assert name == text and type(name) is str


def fit_recipe(tmp_path, line):
    (tmp_path / "a.yaml").write_text(f"job: fit\nscene: a.tif\nlabels: a.gpkg\noutput: a.npz\n{line}")
    return recipe.read(str(tmp_path / "a.yaml"))


def test_each_setting_reads_its_own_type(tmp_path):
    job = fit_recipe(tmp_path, "context: 2\nchunks: [8, 9]\nresolution: 3e1\noverwrite: yes\nmax_per_class:")
    assert (job.context, job.chunks, job.resolution, job.overwrite) == (2, (8, 9), 30, True)
    assert job.max_per_class is None


def test_arguments_are_typed_by_their_look_and_survive_saving(tmp_path):
    job = fit_recipe(tmp_path, "reducer: {a: 1e-5, b: 4, c: no, d: '4', e: 0123, f: [.5, ratio], g: null}")
    expected = {"a": 1e-5, "b": 4, "c": False, "d": "4", "e": "0123", "f": [0.5, "ratio"], "g": None}
    (tmp_path / "b.yaml").write_text(job.resolved())
    assert repr(job.reducer) == repr(recipe.read(str(tmp_path / "b.yaml")).reducer) == repr(expected)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("context: yes", "context: expected auto, 0 for none, or a level from 1.$"),
        ("context: true", "context: expected auto"),
        ("chunks: [a]", r"chunks: expected pixels, or \[rows, columns\].$"),
        ("max_per_class: yes", "max_per_class: .*integer"),
        ("resolution: on", "resolution: .*number"),
    ],
)
def test_yes_is_no_number(tmp_path, line, message):
    with pytest.raises(LdtsaError, match=message):
        fit_recipe(tmp_path, line)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("nmae: a", "unknown key 'nmae'. Did you mean 'name'?"),
        ("name: a\ninner: {cuont: 1}", "inner: unknown key 'cuont'. Did you mean 'count'?"),
        ("name: a\nzzz: 1", "Expected one of: inner, name."),
        ("inner: {}", "'name' is required"),
        ("name: a\ninner: {count: hunter2}", "inner.count: Input should be a valid integer"),
        ("name: a\ninner: hunter2", "inner: expected lines of `key: value`"),
        ("name: a\ninner: {password:hunter2}", "unknown key 'password:...'"),
        ("name: a\nname: b", "line 2: not plain YAML: 'name' is given twice"),
        ("name: !!python/name:os.getcwd ''", "line 1: not plain YAML"),
        ("name: hunter2: [", "line 1: not plain YAML"),
        ("name: *hunter2", "line 1: not plain YAML"),
        ("name: !hunter2", "line 1: not plain YAML"),
        ("", "is empty"),
        ("- name: a", "holds a list"),
        ("name: \0", "cannot be read as YAML"),
    ],
)
def test_mistakes_are_named_in_one_line_without_values(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(LdtsaError, match="a.yaml") as caught:
        load(tmp_path / "a.yaml", Outer)
    said = str(caught.value)
    assert message in said and "hunter2" not in said and "\n" not in said


def test_a_gateway_is_handed_only_json(tmp_path):
    path, start = tmp_path / "a.yaml", "kind: gateway\nworkers: 1\noptions:\n  cluster_options: "
    path.write_text(start + "{memory: 4, tag: '4'}")
    assert config.read(str(path)).options.cluster_options == {"memory": 4, "tag": "4"}
    path.write_text(start + "{key: !!binary aGk=}")
    with pytest.raises(LdtsaError, match="cluster_options.*JSON"):
        config.read(str(path))
