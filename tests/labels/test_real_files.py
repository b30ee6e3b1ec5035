import numpy as np
import pytest

from ldtsa_dask import LdtsaError, assess, open_labels, open_scene, sample

pytestmark = pytest.mark.slow


def test_the_three_label_files_of_north_carolina(data):
    folder = data / "scenes/nc_landsat7"
    scene = open_scene(sorted(folder.glob("lsat7*.tif")))
    polygons, points, raster = (
        folder / f"landsat96_{name}" for name in ("polygons.shp", "points.shp", "labelled_pixels.tif")
    )
    assert sample(scene, polygons).summary.lost == {"agriculture": "lies wholly on nodata"}
    assert sample(scene, raster).summary.lost == {"2": "lies wholly on nodata"}
    assert sample(scene, points).summary.off_scene > 100
    assert assess(raster, polygons).overall_accuracy == 1


def test_potsdam(data):
    folder = data / "scenes/potsdam_enmap"
    scene = open_scene(folder / "images")
    points = open_labels(folder / "landcover_potsdam_point.gpkg", column="level_2")
    for labels, classes in ((folder / "enmap_landcover_unstyled.tif", 6), (points, 5)):
        samples = sample(scene, labels)
        assert set(range(224)) - set(samples.band_index) == set(range(129, 135))
        assert len(samples.legend.codes) == classes


@pytest.mark.parametrize(
    ("name", "column", "crs", "classes"),
    [
        ("enmapbox/landcover_berlin_point.gpkg", "level_2", None, 5),
        ("enmapbox/landcover_point_multipart_3035.gpkg", "level_1", None, 4),
        ("neon_points/sample.shp", "taxonID", None, 5),
        ("neon_points/sample_neon.csv", "taxonID", None, 6),
        ("muufl_mat/MUUFL_Gulfport_GroundTruth.csv", "Targets_Type", 32616, 9),
    ],
)
def test_field_files_list_their_columns_and_then_open(data, name, column, crs, classes):
    with pytest.raises(LdtsaError, match=column):
        open_labels(data / "formats" / name, crs=crs)
    assert len(open_labels(data / "formats" / name, column=column, crs=crs).legend.codes) == classes


def test_the_berlin_library_on_potsdam(data):
    folder = data / "scenes/potsdam_enmap"
    files = [data / "downloads/libraries/library_berlin.sli", folder / "landcover_potsdam_point.gpkg"]
    samples = sample(open_scene(folder / "images"), open_labels(files, column="level_2"))
    assert np.count_nonzero(~samples.on_scene) == 75
    assert samples.legend.names == ("impervious", "low vegetation", "soil", "tree", "water")
    assert samples.legend.colours[0] == "#e60000"
    assert samples.X[~samples.on_scene].mean() == pytest.approx(samples.X[samples.on_scene].mean(), rel=0.6)
