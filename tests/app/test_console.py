import warnings

from rasterio.errors import NotGeoreferencedWarning

from ldtsa_dask.app import console


def test_a_missing_map_grid_is_not_shown_whatever_the_filters(capsys):
    with console.watching():
        warnings.simplefilter("always")
        warnings.warn("no grid", NotGeoreferencedWarning, stacklevel=1)
        warnings.warn("another sensor", stacklevel=1)
    assert capsys.readouterr().err == "warning: another sensor\n"
