import numpy as np
import pytest

from ldtsa_dask.scene.legend import Legend


@pytest.mark.parametrize(
    ("codes", "unknown", "dtype", "nodata"),
    [
        ([1, 2], 254, np.uint8, 0),
        ([0, 1], 254, np.uint8, 255),
        ([1, 254, 255], 253, np.uint8, 0),
        (range(1, 255), 65534, np.uint16, 0),
        (range(255), 65534, np.uint16, 65535),
        ([1, 300], 65534, np.uint16, 0),
        ([-1, 0, 1], 32766, np.int16, 32767),
    ],
)
def test_unknown_gets_a_code_that_is_neither_a_class_nor_nodata(codes, unknown, dtype, nodata):
    classes = Legend.of(codes)
    legend = classes.with_unknown()
    assert (legend.unknown, legend.name_of[unknown]) == (unknown, "unknown")
    assert legend.storage == (dtype, nodata)
    assert not legend.named
    assert legend.with_unknown() == legend
    assert legend.without_unknown() == classes
    assert legend.only([1, unknown]).unknown == unknown
    assert legend.only([1]).unknown is None


def test_a_class_called_unknown_stays_apart_from_the_unknown_entry():
    legend = Legend.of([1, 2], {1: "Unknown", 2: "water"}, {1: "#262626"}).with_unknown()
    assert legend.names == ("Unknown", "water", "unknown (novel)")
    assert len(set(legend.colours)) == 3


def strongest(colour):
    return "rgb"[np.argmax(list(bytes.fromhex(colour[1:])))]


def test_common_names_get_their_usual_colours():
    names = ["Open water", "tree", "Mixed_Forest", "built-up", "low vegetation", "soil", "non-forest"]
    legend = Legend.of(range(7), dict(enumerate(names)))
    assert "".join(map(strongest, legend.colours[:6])) == "bggrgr"
    assert strongest(legend.colours[6]) != "g"


@pytest.mark.parametrize("name", ["forest {}", "{}"])
def test_no_two_classes_are_given_one_colour(name):
    legend = Legend.of(range(2000), {n: name.format(n) for n in range(2000)}, {7: "#1f77b4"})
    assert len(set(legend.colours)) == 2000
    assert legend.colours[7] == "#1f77b4"
