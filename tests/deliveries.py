"""Small deliveries in the layouts of real products. Each has the same ground, with one cloud."""

import json
from dataclasses import dataclass

import numpy as np
import rasterio
from affine import Affine
from rasterio.warp import transform_bounds

from tests.scenes import UTM

SIDE = 36
CORNER = Affine.translation(399_960, 5_800_020)
CLOUD = np.zeros((SIDE, SIDE), bool)
CLOUD[6:12, 12:24] = True
SHADOW = np.roll(CLOUD, 12, axis=0)
FILL = np.zeros((SIDE, SIDE), bool)
FILL[:, :6] = True
MSI = {
    "B01": 60, "B02": 10, "B03": 10, "B04": 10, "B05": 20, "B06": 20, "B07": 20,
    "B08": 10, "B8A": 20, "B09": 60, "B10": 60, "B11": 20, "B12": 20,
}  # fmt: skip


def reflectance(band):
    """One band's true values, constant in squares of six pixels. `band` is any number."""
    squares = np.random.default_rng(band).integers(200, 5000, (SIDE // 6, SIDE // 6)) / 10_000
    return np.kron(squares, np.ones((6, 6)))


def expected(bands, hidden=CLOUD | SHADOW | FILL):
    return np.where(hidden, np.nan, [reflectance(band) for band in bands])


def raster(path, values, metres=30, corner=CORNER, crs=UTM, **options):
    """A file of (y, x) or (band, y, x) values, as JPEG 2000 if its name says so."""
    values = values.reshape(-1, *values.shape[-2:])
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jp2":
        options |= {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}
    count, height, width = values.shape
    options = {"driver": "GTiff", "transform": corner @ Affine.scale(metres, -metres), "crs": crs} | options
    with rasterio.open(
        path, "w", count=count, height=height, width=width, dtype=values.dtype, **options
    ) as file:
        file.write(values)
    return path


def stored(values, scale, offset=0, fill=0, dtype="uint16"):
    return np.where(FILL, fill, np.round((values - offset) / scale)).astype(dtype)


def landsat(folder, satellite=8, level=2, date="20200601", mtl=True):
    """A Collection 2 folder. Band n holds `reflectance(n)`."""
    letter = {4: "T", 5: "T", 7: "E"}.get(satellite, "C")
    name = f"L{letter}0{satellite}_{'L2SP' if level == 2 else 'L1TP'}_193023_{date}_20200824_02_T1"
    numbers = [1, 2, 3, 4, 5, 7] if satellite < 8 else [1, 2, 3, 4, 5, 6, 7]
    thermal = "B6" if satellite < 8 else "B10"
    # With the sun 30 degrees high, Level-1 values are half the reflectance.
    scale, offset = (2.75e-5, -0.2) if level == 2 else (4e-5, -0.2)
    prefix = "SR_" if level == 2 else ""
    for number in numbers:
        raster(folder / f"{name}_{prefix}B{number}.TIF", stored(reflectance(number), scale, offset))
    others = [f"ST_{thermal}", "ST_QA", "SR_QA_AEROSOL"] if level == 2 else [thermal, "B8", "SZA"]
    for layer in (*others, "QA_RADSAT"):
        raster(folder / f"{name}_{layer}.TIF", np.full((SIDE, SIDE), 44_000, "uint16"))
    quality = np.select([FILL, CLOUD, SHADOW], [1, 22280, 23888], 21824).astype("uint16")
    raster(folder / f"{name}_QA_PIXEL.TIF", quality, nodata=1)
    groups = {"IMAGE_ATTRIBUTES": {"SCENE_CENTER_TIME": '"10:02:03.45Z"', "SUN_ELEVATION": 30}}
    gains = {"LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": (2.75e-5, -0.2)} if level == 2 else {}
    for group, (gain, bias) in (gains | {"LEVEL1_RADIOMETRIC_RESCALING": (2e-5, -0.1)}).items():
        groups[group] = {f"REFLECTANCE_MULT_BAND_{number}": gain for number in numbers}
        groups[group] |= {f"REFLECTANCE_ADD_BAND_{number}": bias for number in numbers}
    lines = ["GROUP = LANDSAT_METADATA_FILE"]
    for group, entries in groups.items():
        lines += [f"  GROUP = {group}", *(f"    {key} = {value}" for key, value in entries.items())]
        lines.append(f"  END_GROUP = {group}")
    if mtl:
        (folder / f"{name}_MTL.txt").write_text(
            "\n".join([*lines, "END_GROUP = LANDSAT_METADATA_FILE", "END"])
        )
    return folder


def hls(folder, kind, day="2021192"):
    """A granule. Each colour holds the same values in L30 and S30: those of Landsat 8's band number."""
    name = f"HLS.{kind}.T33UUU.{day}T101031.v2.0"
    if kind == "L30":
        numbers = {f"B{number:02}": number for number in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11)}
    else:
        numbers = dict(zip(MSI, (1, 2, 3, 4, 21, 22, 23, 24, 5, 25, 9, 6, 7), strict=True))
    for band, number in (numbers | {"SZA": 30}).items():
        raster(folder / f"{name}.{band}.tif", stored(reflectance(number), 1e-4, 0, -9999, "int16"))
    # Bits 6 and 7 are the aerosol level, which flags nothing.
    raster(folder / f"{name}.Fmask.tif", np.select([FILL, CLOUD, SHADOW], [255, 66, 72], 192).astype("uint8"))
    return folder


def scene_classes():
    return np.select([FILL, CLOUD, SHADOW], [0, 9, 3], 4).astype("uint8")


def sentinel_2(folder, level="L2A", baseline="0509", date="20230821", suffix=".jp2"):
    """A SAFE folder. The nth of the 13 bands holds `reflectance(n)`, from 0."""
    name = f"S2B_MSI{level}_{date}T101031_N{baseline}_R022_T33UUU_{date}T150000.SAFE"
    granule = f"GRANULE/{level}_T33UUU_A033000_{date}T101031"
    offset = -0.1 if baseline >= "0400" else 0
    layers = {
        band: (stored(reflectance(n), 1e-4, offset), metres) for n, (band, metres) in enumerate(MSI.items())
    }
    layers["TCI"] = np.ones((3, SIDE, SIDE), "uint8"), 10
    if level == "L2A":
        del layers["B10"]
        layers |= {"SCL": (scene_classes(), 20), "AOT": (np.ones((SIDE, SIDE), "uint16"), 10)}
    images = []
    for layer, (values, finest) in layers.items():
        for metres in sorted({finest, 60}) if level == "L2A" else [finest]:
            stem = f"T33UUU_{date}T101031_{layer}"
            image = f"{granule}/IMG_DATA/" + (f"R{metres}m/{stem}_{metres}m" if level == "L2A" else stem)
            step = metres // 10
            raster(folder / name / (image + suffix), values[..., ::step, ::step], metres)
            images.append(f"<IMAGE_FILE>{image}</IMAGE_FILE>")
    masks = folder / name / granule / "QI_DATA"
    if offset:
        raster(masks / f"MSK_CLASSI_B00{suffix}", np.array([CLOUD, SHADOW, ~CLOUD], "uint8")[:, ::6, ::6], 60)
    else:
        ring = " ".join(
            "{} {}".format(*(CORNER @ xy)) for xy in [(120, -60), (240, -60), (240, -120), (120, -120)]
        )
        masks.mkdir()
        (masks / "MSK_CLOUDS_B00.gml").write_text(
            '<Mask xmlns:gml="http://www.opengis.net/gml/3.2"><gml:Polygon><gml:exterior><gml:LinearRing>'
            f'<gml:posList srsDimension="2">{ring}</gml:posList>'
            "</gml:LinearRing></gml:exterior></gml:Polygon></Mask>"
        )
    tag = "BOA_ADD_OFFSET" if level == "L2A" else "RADIO_ADD_OFFSET"
    offsets = [f'<{tag} band_id="{n}">-1000</{tag}>' for n in range(13)] if offset else []
    divisor = "BOA_QUANTIFICATION_VALUE" if level == "L2A" else "QUANTIFICATION_VALUE"
    (folder / name / f"MTD_MSI{level}.xml").write_text(
        f"<Product><PRODUCT_START_TIME>{date[:4]}-{date[4:6]}-{date[6:]}T10:10:31.024Z</PRODUCT_START_TIME>"
        f"<PRODUCT_URI>{name}</PRODUCT_URI>{''.join(images + offsets)}<{divisor}>10000</{divisor}></Product>"
    )
    return folder / name


def enmap(folder, count=20):
    """An L2A delivery whose band n, from 0, holds `reflectance(n)`. Band 5 has no values."""
    name = "ENMAP01-____L2A-DT0000001867_20220724T104526Z_008_V010302_20230628T165614Z"
    cube = np.array([stored(reflectance(n), 1e-4, 0, -32768, "int16") for n in range(count)])
    cube[5] = -32768
    raster(folder / f"{name}-SPECTRAL_IMAGE.TIF", cube)
    for layer, values in {
        "QUALITY_CLOUD": CLOUD,
        "QUALITY_CLOUDSHADOW": SHADOW,
        "QUALITY_SNOW": ~CLOUD,
    }.items():
        raster(folder / f"{name}-QL_{layer}.TIF", values.astype("uint8"))
    raster(folder / f"{name}-QL_VNIR.TIF", np.ones((3, SIDE, SIDE), "uint8"))
    bands = "".join(
        f'<bandID number="{n + 1}"><wavelengthCenterOfBand>{420 + 6.5 * n}</wavelengthCenterOfBand>'
        "<GainOfBand>0.0001</GainOfBand><OffsetOfBand>0</OffsetOfBand></bandID>"
        for n in range(count)
    )
    means = "".join(f"<bandID><mean>{-1000000 if n == 5 else 2000}</mean></bandID>" for n in range(count))
    (folder / f"{name}-METADATA.XML").write_text(
        f"<level_X><specific><bandCharacterisation>{bands}</bandCharacterisation></specific>"
        f"<product><bandStatistics>{means}</bandStatistics></product></level_X>"
    )
    return folder


@dataclass
class Granule:
    """Where and when the files of a STAC item lie."""

    name: str = "S2B_33UUU_20230821_0_L2A"
    time: str = "2023-08-21T10:10:31Z"
    corner: Affine = CORNER
    epsg: int = 32633


def stac_item(folder, layers, granule=None, style="1.0", offset=-0.1, **properties):
    """A Sentinel-2 item, and its files. `layers` gives each asset's stored values and pixel size.

    The styles are STAC 1.0 with the raster and eo extensions, STAC 1.1, and "bare", which states no scale.
    """
    granule = granule or Granule()
    assets = {}
    for key, (values, metres) in layers.items():
        path = raster(
            folder / granule.name / f"{key}.tif", values, metres, granule.corner, f"EPSG:{granule.epsg}"
        )
        transform = granule.corner @ Affine.scale(metres, -metres)
        asset = {"href": f"{granule.name}/{path.name}", "type": "image/tiff; application=geotiff"}
        asset |= {"roles": ["data"], "proj:shape": values.shape[-2:], "proj:transform": transform[:6]}
        stated = {"scale": 1e-4, "offset": offset} if values.dtype == "uint16" else {}
        common = {"data_type": values.dtype.name, "nodata": 0}
        if style == "1.0":
            asset["raster:bands"] = [common | stated]
        elif style == "1.1":
            asset |= common | {"bands": [{f"raster:{name}": value for name, value in stated.items()}]}
        assets[key] = asset
    height, width = values.shape[-2:]
    bounds = rasterio.transform.array_bounds(height, width, transform)
    properties |= {"proj:code": f"EPSG:{granule.epsg}"} if style == "1.1" else {"proj:epsg": granule.epsg}
    item = {
        "type": "Feature",
        "stac_version": "1.1.0" if style == "1.1" else "1.0.0",
        "id": granule.name,
        "bbox": transform_bounds(granule.epsg, 4326, *bounds),
        "geometry": None,
        "properties": {"datetime": granule.time} | properties,
        "links": [],
        "assets": assets,
    }
    (folder / f"{granule.name}.json").write_text(json.dumps(item))
    return json.loads(json.dumps(item))


def item_collection(path, items, **more):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": items} | more))
    return path
