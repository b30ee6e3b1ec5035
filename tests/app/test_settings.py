import pytest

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


@pytest.mark.parametrize("text", ["12:00:00", "0123"])
def test_times_and_leading_zeros_stay_text(tmp_path, text):
    (tmp_path / "a.yaml").write_text(f"name: {text}")
    assert load(tmp_path / "a.yaml", Outer).name == text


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
