"""STAC items and collections. Every asset is a local file or lies on a loopback server."""

import json

import numpy as np
import pystac
import pytest
from affine import Affine

import ldtsa_dask as ld
from ldtsa_dask.io.products import open_products, stac_items
from ldtsa_dask.scene.arrays import bands_of, grid_of
from tests import deliveries as made
from tests.deliveries import CLOUD, CORNER, FILL, Granule, expected, item_collection, reflectance, stac_item
from tests.files import physical
from tests.web import web  # noqa: F401


def layers(offset=-0.1):
    def band(number, step=1):
        return made.stored(reflectance(number), 1e-4, offset)[::step, ::step], 10 * step

    helpers = {"scl": (made.scene_classes()[::2, ::2], 20), "aot": band(0), "wvp": band(0)}
    return helpers | {"swir16": band(11, 2), "nir": band(7), "red": band(3), "rededge1": band(4, 2)}


def assert_right(scene, dates=1):
    np.testing.assert_allclose(physical(scene), expected([3, 4, 7, 11] * dates), atol=1e-6)


def later(folder, **options):
    granule = Granule("S2A_33UUU_20230826_0_L2A", "2023-08-26T10:10:31Z")
    return stac_item(folder, layers(), granule, **options)


@pytest.mark.parametrize(
    ("style", "stored_offset", "properties"),
    [
        ("1.0", -0.1, {}),
        ("1.1", -0.1, {}),
        ("1.0", 0, {"earthsearch:boa_offset_applied": True, "s2:processing_baseline": "05.09"}),
        ("bare", -0.1, {"s2:processing_baseline": "04.00"}),
        ("bare", 0, {"s2:processing_baseline": "03.01"}),
        ("bare", 0, {"sentinel:boa_offset_applied": True}),
    ],
)
def test_an_item_is_planned_without_a_request_for_its_assets(web, style, stored_offset, properties):  # noqa: F811
    item = stac_item(web.folder, layers(stored_offset), style=style, **properties)
    scene = ld.open_scene(f"{web.url}/{item['id']}.json", chunks=25)
    assert [request.path for request in web.requests] == [f"/{item['id']}.json"]
    assert scene["band"].values.tolist() == ["B04", "B05", "B08", "B11"]
    assert scene["wavelength"].values.tolist() == [665, 703.8, 833, 1610.4]
    assert_right(scene)
    assert not any("aot" in request.path for request in web.requests)


def test_an_item_as_a_file_a_folder_a_dict_and_a_pystac_object(tmp_path, monkeypatch):
    item = stac_item(tmp_path, layers())
    path = tmp_path / f"{item['id']}.json"
    as_object = pystac.Item.from_file(path)
    for given in (
        path,
        f"{tmp_path}/*.json",
        tmp_path,
        as_object,
        [as_object],
        pystac.ItemCollection([as_object]),
    ):
        assert_right(ld.open_scene(given))
    monkeypatch.chdir(tmp_path)
    assert_right(ld.open_scene(item))
    assert_right(ld.open_scene({"type": "FeatureCollection", "features": [item, item]}))


def test_an_item_without_a_grid_has_its_assets_opened(tmp_path):
    item = stac_item(tmp_path, layers())
    for asset in item["assets"].values():
        del asset["proj:transform"]
    assert_right(ld.open_scene(item_collection(tmp_path / "items.json", [item])))


def test_the_finest_of_several_assets_of_a_band_is_read(tmp_path):
    red = layers()["red"][0]
    item = stac_item(tmp_path, {"B04_60m": (red[::6, ::6] + 1, 60), "B04_10m": (red, 10)}, style="1.1")
    scene = ld.open_scene(tmp_path / f"{item['id']}.json")
    np.testing.assert_array_equal(scene.values[0], red)


def test_a_static_collection_and_a_paged_search(web):  # noqa: F811
    items = [stac_item(web.folder, layers()), later(web.folder)]
    links = [{"rel": "item", "href": f"../{item['id']}.json"} for item in items]
    (web.folder / "all").mkdir()
    (web.folder / "all/collection.json").write_text(json.dumps({"type": "Collection", "links": links}))
    item_collection(web.folder / "search", items[:1], links=[{"rel": "next", "href": f"{web.url}/page-2"}])
    item_collection(web.folder / "page-2", items[1:])
    for given in (
        web.folder / "all/collection.json",
        f"{web.url}/all/collection.json",
        f"{web.url}/search?limit=1",
    ):
        assert_right(ld.open_scene(given, time="stack"), dates=2)
    with pytest.raises(ld.LdtsaError, match="time="):
        ld.open_scene(f"{web.url}/search")


def test_a_saved_page_is_all_that_is_read(web):  # noqa: F811
    links = [{"rel": "next", "href": f"{web.url}/page-2"}, {"rel": "self", "href": f"{web.url}/search"}]
    saved = item_collection(web.folder / "a.json", [stac_item(web.folder, layers())], links=links)
    assert_right(ld.open_scene(saved))
    ld.open_scene(json.loads(saved.read_text()))
    assert not web.requests


def test_items_outside_the_bounds_are_left_out(tmp_path):
    far = Granule("S2B_33UVU_20230821_0_L2A", corner=CORNER @ Affine.translation(100_000, 0))
    items = [stac_item(tmp_path, layers()), stac_item(tmp_path, layers(), far)]
    url = str(item_collection(tmp_path / "items.json", items))
    assert len(open_products([url], [url], bounds=tuple(items[0]["bbox"]))[0]) == 1
    with pytest.raises(ld.LdtsaError, match="None of the 2 STAC items touches"):
        open_products([url], [url], bounds=(0, 0, 1, 1))


def test_an_unknown_sensor_goes_by_its_extensions(tmp_path):
    cube = np.array([made.stored(reflectance(number), 1e-4) for number in (1, 2, 3)])
    files = {"image": (cube, 10), "heat": (cube[0], 10), "flags": (np.where(CLOUD, 7, 2).astype("uint8"), 10)}
    item = stac_item(tmp_path, files, Granule("survey"), offset=0)
    image, heat, flags = item["assets"].values()
    image["raster:bands"] *= 3
    image["eo:bands"] = [{"name": "g", "center_wavelength": 0.55}, {"name": "n", "center_wavelength": 0.8}]
    image["eo:bands"].append({"name": "B3", "common_name": "pan"})
    heat["eo:bands"] = [{"name": "t", "center_wavelength": 11}]
    flags["roles"] = ["cloud"]
    flags["classification:classes"] = [{"value": 2, "name": "not_cloud"}, {"value": 7, "name": "cloud"}]
    path = item_collection(tmp_path / "items.json", [item])
    scene = ld.open_scene(path)
    assert (bands_of(scene).labels, scene["wavelength"].values.tolist()) == (("g", "n"), [550, 800])
    np.testing.assert_allclose(physical(scene), expected([1, 2], CLOUD | FILL))
    assert ld.open_scene(path, variable="heat")["band"].values.tolist() == ["heat"]


def test_a_landsat_item_that_states_no_scale(tmp_path):
    band = made.stored(reflectance(4), 2.75e-5, -0.2)
    files = {
        "nir08": (band, 30),
        "lwir": (band, 30),
        "qa_pixel": (np.where(CLOUD, 8, 64).astype("uint16"), 30),
    }
    item = stac_item(tmp_path, files, Granule("LE07_L2SP_193023_20200601_02_T1"), style="bare")
    item["assets"]["qa_pixel"]["roles"] = ["metadata", "cloud"]  # as in the USGS's own catalogue
    scene = ld.open_scene(item_collection(tmp_path / "items.json", [item]))
    assert (scene["band"].item(), scene["wavelength"].item(), grid_of(scene).transform.a) == ("B4", 835, 30)
    np.testing.assert_allclose(physical(scene), expected([4], CLOUD | FILL), atol=2e-5)


def test_an_item_that_misplaces_its_file_gives_no_map(tmp_path):
    item = stac_item(tmp_path, layers())
    item["properties"]["proj:epsg"] = 32632
    with pytest.raises(ld.LdtsaError, match="in EPSG:32633, but its STAC item says .* in EPSG:32632"):
        ld.open_scene(item_collection(tmp_path / "items.json", [item])).compute()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"type": "FeatureCollection", "features": []}', "has no items"),
        ('{"type": "Feature", "assets": {', "is not JSON"),
        (
            '{"id": "a", "assets": {"thumbnail": {"href": "a.png"}}}',
            "no asset of spectral bands among thumbnail",
        ),
        ('{"id": "a", "assets": {"b": {"href": "b.tif", "proj:transform": "x"}}}', "field of the wrong form"),
    ],
)
def test_bad_stac_is_named(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ld.LdtsaError, match=message):
        ld.open_scene(tmp_path / "a.json")


def test_a_search_past_the_limit_is_refused_at_its_first_page(web):  # noqa: F811
    item_collection(web.folder / "search", [], numberMatched=stac_items.MOST_ITEMS + 1)
    with pytest.raises(ld.LdtsaError, match="over 200,000 items"):
        ld.open_scene(f"{web.url}/search")


def test_an_item_beside_bare_band_files_settles_their_offset(tmp_path):
    files = {"B04": layers()["red"], "SCL": layers()["scl"]}
    stac_item(tmp_path, files, Granule("S2B_33UUU_20200601_1_L2A", "2020-06-01T10:10:31Z"))
    np.testing.assert_allclose(physical(ld.open_scene(tmp_path)), expected([3]), atol=1e-6)


def test_a_downloaded_item_reads_the_files_beside_it(web):  # noqa: F811
    item = stac_item(web.folder / "download", layers())
    folder = (web.folder / "download" / item["id"]).rename(web.folder / "my scene")
    for asset in item["assets"].values():
        asset["href"] = f"{web.url}/{asset['href']}"
    (folder / "item.json").write_text(json.dumps(item))
    assert_right(ld.open_scene(folder))
    assert not web.requests
