import pytest

import ldtsa_dask as ld
from ldtsa_dask.app import recipe, settings
from ldtsa_dask.app.cluster import config
from ldtsa_dask.app.settings import Settings
from ldtsa_dask.errors import LdtsaError


def load(path, model_type):
    return settings.validate(settings.read(path), model_type, path)


def read_recipe(path):
    return recipe.validate(settings.read(path), str(path))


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
    return read_recipe(tmp_path / "a.yaml")


def test_each_setting_reads_its_own_type(tmp_path):
    job = fit_recipe(tmp_path, "context: 2\nchunks: [8, 9]\nresolution: 3e1\noverwrite: yes\nmax_per_class:")
    assert (job.context, job.chunks, job.resolution, job.overwrite) == (2, (8, 9), 30, True)
    assert job.max_per_class is None


def test_arguments_are_typed_by_their_look_and_survive_saving(tmp_path):
    job = fit_recipe(tmp_path, "reducer: {a: 1e-5, b: 4, c: no, d: '4', e: 0123, f: [.5, ratio], g: null}")
    expected = {"a": 1e-5, "b": 4, "c": False, "d": "4", "e": "0123", "f": [0.5, "ratio"], "g": None}
    (tmp_path / "b.yaml").write_text(job.resolved())
    assert repr(job.reducer) == repr(read_recipe(tmp_path / "b.yaml").reducer) == repr(expected)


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
        ("name: *.tif", "put text that starts with * or ! in quotes"),
        ("name: a\ninner:\n\tcount: 1", "indent with spaces, not tabs"),
        ("name:\u00a0a\ninner: {}", "a plain space follows each colon"),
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


def aliases(first, levels, wrap):
    """A document in which each level refers to the one before, in the way that `wrap` writes."""
    lines = [f"a0: &a0 {first}"]
    lines += [f"a{level}: &a{level} {wrap(f'*a{level - 1}')}" for level in range(1, levels)]
    return "\n".join(lines)


PAST_LIMITS = {
    "aliases": (aliases("[x]", 15, lambda alias: f"[{', '.join([alias] * 9)}]"), "over 200,000 values"),
    "merges": (aliases("{x: 1}", 9, lambda alias: f"{{<<: [{', '.join([alias] * 9)}]}}"), "200,000 values"),
    "aliases of long text": (f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 100}]", "over 8 MiB of text"),
    "a chain of aliases": (aliases("[]", 600, lambda alias: f"[{alias}]"), "over 20 deep"),
    "an alias of itself": ("a: &a [*a]", "over 20 deep"),
    "nested lists": ("a: " + "[" * 5000 + "]" * 5000, "over 20 deep"),
    "nested blocks": ("a:\n" + "- " * 5000 + "x", "over 20 deep"),
    "nested keys": ("a: " + "{a: " * 5000 + "}" * 5000, "over 20 deep"),
}


@pytest.mark.parametrize("case", PAST_LIMITS)
@pytest.mark.parametrize(
    "reader", [read_recipe, lambda path: config.read(str(path))], ids=["recipe", "config"]
)
def test_a_file_past_a_limit_is_refused_with_its_name_and_the_limit(tmp_path, reader, case):
    text, limit = PAST_LIMITS[case]
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(LdtsaError, match=f"a.yaml .*{limit}.* the limit"):
        reader(tmp_path / "a.yaml")


@pytest.mark.parametrize("name", ["a.yaml", "scheduler.json"])
def test_a_large_file_is_refused_unread(tmp_path, name):
    with open(tmp_path / name, "wb") as file:
        file.truncate(40 << 30)
    with pytest.raises(LdtsaError, match=f"{name} is over 8 MiB"):
        config.read(str(tmp_path / name))


def test_a_deeply_nested_scheduler_file_is_refused(tmp_path):
    (tmp_path / "s.json").write_text("[" * 500_000)
    with pytest.raises(LdtsaError, match="s.json holds no address"):
        config.read(str(tmp_path / "s.json"))


def test_a_long_list_of_scenes_and_ordinary_aliases_are_within_the_limits(tmp_path):
    scenes = "".join(f"- s3://bucket/2024/tiles/{number}.tif\n" for number in range(20_000))
    text = f"job: classify\noutput: out\nlabels: &both [a.gpkg, b.gpkg]\ntest: *both\nscene:\n{scenes}"
    (tmp_path / "a.yaml").write_text(text)
    job = read_recipe(tmp_path / "a.yaml")
    assert len(job.scene) == 20_000
    assert job.test == ["a.gpkg", "b.gpkg"]


def test_a_recipe_has_the_defaults_of_the_library(tmp_path):
    job = fit_recipe(tmp_path, "")
    defaults = ld.SceneClassifier().get_params()
    del defaults["classifier"]
    assert job.model_dump(include=set(defaults)) == defaults
