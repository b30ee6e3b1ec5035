"""Sort files into deliveries, by their names."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Sequence
from types import ModuleType

from ...errors import LdtsaError, listing, redact
from .. import storage
from ..mosaic.listing import RASTERS
from . import enmap, hls, landsat, sentinel2
from .delivery import METADATA, Delivery, Part

_ARCHIVES = {".zip": "zip", ".tar": "tar", ".tar.gz": "tar", ".tgz": "tar"}
_PRODUCT_ARCHIVE = re.compile(r"S2[A-D]_|L[COTEM]0[4-9]_|HLS\.|ENMAP|PRS_L2D|dims_op_")
_NO_SCENE = re.compile(r"label|class|truth|train|mask|confidence|novelty|(?<![a-z])gt(?![a-z])", re.I)
#: Products of one HDF5 file, whose other files are helpers: the name of a granule, and of the cubes
#: that may stand for it, the best first.
_GRANULES = (
    (re.compile(r"EMIT_L\w+?_\d{3}_(\d{8}T\d{6}_\d{7}_\d{3})"), ("_RFL_", "_RAD_")),
    (re.compile(r"(AV[35]\d{8}t\d{6}_\d{3})_L"), ("_RFL_ORT.nc", "_RDN.nc")),
    (re.compile(r"(\d{8}_\d{6}_\d\d_[0-9a-f]{4})[_.]"), ("ortho_sr_hdf5.h5", "ortho_radiance_hdf5.h5")),
)


def with_archives_listed(urls: Sequence[str], named: Collection[str]) -> list[str]:
    """The URLs, with each product's archive replaced by its files."""
    listed = []
    for url in urls:
        name = storage.file_name(url)
        kind = next((kind for suffix, kind in _ARCHIVES.items() if name.lower().endswith(suffix)), None)
        wanted = kind and "::" not in url and (url in named or _PRODUCT_ARCHIVE.search(name))
        members = _members(f"{kind}://::{url}") if wanted else []
        if any(_is_product_file(member) for member in members):
            listed += members
            continue
        if inner := [member for member in members if _PRODUCT_ARCHIVE.search(storage.file_name(member))]:
            raise LdtsaError(
                f"{redact(url)} holds its products in further archives, such as "
                f"{storage.file_name(inner[0])}. Unpack it once, and give those."
            )
        listed.append(url)
    return listed


def _members(root: str) -> list[str]:
    kind, _, archive = root.partition("://::")
    storage.details(archive)  # which names a missing file as such
    names = storage.retried(archive, lambda: storage.locate(root)[0].find(""))
    # Archives made on macOS hold a hidden "._" twin of each file.
    return [f"{kind}://{name}::{archive}" for name in names if not name.rpartition("/")[2].startswith(".")]


def _is_product_file(url: str) -> bool:
    return _recognised(url, bare_names=False) is not None or is_hdf5_product(url)


def is_metadata(url: str) -> bool:
    """Whether a file's name is that of a product's metadata."""
    found = _recognised(url, bare_names=False)
    return found is not None and found[1].layer == METADATA


def is_hdf5_product(url: str) -> bool:
    """Whether a file's name is that of a product's cube in HDF5 or netCDF."""
    name = storage.file_name(url)
    by_granule = any(
        pattern.match(name) and any(cube in name for cube in cubes) for pattern, cubes in _GRANULES
    )
    return by_granule or bool(re.fullmatch(r"PRS_L2D_.*\.he5|NEON_.*reflectance\.h5", name))


def _recognised(url: str, bare_names: bool) -> tuple[ModuleType, Part] | None:
    for product in (landsat, hls, enmap):
        if part := product.part_of(url):
            return product, part
    part = sentinel2.part_of(url, bare_names)
    return (sentinel2, part) if part else None


def deliveries_among(
    urls: Sequence[str], named: Collection[str], chosen: bool
) -> tuple[list[tuple[ModuleType, Delivery]], list[str]]:
    """The deliveries that some files belong to, each with the module that describes it, and the other files.

    A quality or thermal layer without any band of its delivery is an ordinary raster, unless `chosen`.
    """
    # Only Sentinel-2's own layers or metadata beside it tell that B04.tif is one of its bands.
    telling = re.compile(r"MTD_MSIL\w+\.xml|SCL(_\d0m)?\.\w+")
    sentinel_roots = {sentinel2.root_of(url) for url in urls if telling.fullmatch(storage.file_name(url))}
    groups: dict[tuple[ModuleType, str, str], list[tuple[Part, str]]] = defaultdict(list)
    for url in urls:
        bare_names = bool(sentinel_roots) and sentinel2.root_of(url) in sentinel_roots
        if found := _recognised(url, bare_names):
            product, part = found
            root = sentinel2.root_of(url) if product is sentinel2 else storage.beside(url, "")
            groups[product, part.delivery, redact(root)].append((part, url))
    deliveries = []
    claimed = set()
    for (product, name, _), files in _merged(groups).items():
        listed = [url for _, url in files]
        # A shell sorts by the alphabet, which puts B8A last.
        meant = listed != sorted(listed) and all(url in named for url in listed)
        delivery = Delivery(name, order=[part.layer for part, _ in files] if meant else ())
        for part, url in sorted(files, key=lambda file: (file[0].layer == METADATA, file[0].rank)):
            if part.layer:
                delivery.files.setdefault(part.layer, url)
        if product.holds_bands(delivery) or METADATA in delivery.files or (chosen and delivery.files):
            deliveries.append((product, delivery))
            claimed.update(listed)
    return _without_repeats(deliveries), [url for url in urls if url not in claimed]


def _merged(groups: dict) -> dict:
    """Join the groups of one name that have no layer twice, as when each band has a folder of its own."""
    merged: dict = {}
    first_keys: dict = {}
    for key, files in groups.items():
        product, name, _ = key
        first = first_keys.setdefault((product, name), key)
        layers = {part.layer for part, _ in merged.get(first, ())}
        repeats = any(part.layer in layers for part, _ in files)
        merged.setdefault(key if repeats or not name else first, []).extend(files)
    return merged


def _without_repeats(deliveries: list[tuple[ModuleType, Delivery]]) -> list[tuple[ModuleType, Delivery]]:
    """Drop an archive that was also unpacked, and metadata where band files were given too."""
    with_bands = [delivery for product, delivery in deliveries if product.holds_bands(delivery)]
    unpacked = {delivery.name for delivery in with_bands if "::" not in delivery.any_url}
    roots = {redact(sentinel2.root_of(delivery.any_url)) for delivery in with_bands}
    kept = []
    for product, delivery in deliveries:
        if product.holds_bands(delivery):
            repeated = bool(delivery.name) and "::" in delivery.any_url and delivery.name in unpacked
        else:
            repeated = redact(sentinel2.root_of(delivery.any_url)) in roots and _has_twin(
                delivery, with_bands
            )
        if not repeated:
            kept.append((product, delivery))
    return kept


def _has_twin(metadata: Delivery, with_bands: list[Delivery]) -> bool:
    """Whether some band files go by a metadata file's name, perhaps with words added to it."""
    return any(metadata.name in delivery.name for delivery in with_bands)


def without_helper_files(urls: Sequence[str]) -> list[str]:
    """The files that remain once each granule in HDF5 is down to its best cube."""
    best: dict[str, tuple[int, str]] = {}
    granules = {}
    for url in urls:
        name = storage.file_name(url)
        for pattern, cubes in _GRANULES:
            if granule := pattern.match(name):
                granules[url] = granule[1]
                ranks = [rank for rank, cube in enumerate(cubes) if cube in name]
                if ranks and name.endswith(RASTERS):
                    best[granule[1]] = min(best.get(granule[1], (len(cubes), url)), (ranks[0], url))
    return [url for url in urls if granules.get(url) not in best or best[granules[url]][1] == url]


def without_strays(others: Sequence[str], product_urls: Sequence[str], named: Collection[str]) -> list[str]:
    """Of the files that belong to no delivery, those that the user named.

    What else lies in a delivery's folder is no part of the scene. A raster elsewhere might be.
    """
    folders = {_folder(sentinel2.root_of(url)) for url in product_urls}
    others = [url for url in others if not storage.file_name(url).startswith("MSK_")]  # Sentinel-2's masks
    strays = [url for url in others if url not in named and not is_hdf5_product(url)]
    rasters = [url for url in strays if url.lower().endswith(RASTERS) and not _is_no_scene(url)]
    elsewhere = [url for url in rasters if folders.isdisjoint(_parents(url))]
    if elsewhere:
        raise LdtsaError(
            f"Beside products such as {storage.file_name(product_urls[0])}, there are other rasters: "
            f"{listing(map(redact, elsewhere), 3)}. Narrow the folder or pattern to one kind."
        )
    if rasters:
        warnings.warn(
            f"The scene leaves out {listing(map(storage.file_name, rasters), 3)}, which is no part of the "
            "product in its folder. To use such a file, name it in a list beside the product.",
            stacklevel=2,
        )
    left_out = set(strays)
    return [url for url in others if url not in left_out]


def _is_no_scene(url: str) -> bool:
    """Whether a raster is, by its name, labels or an earlier result."""
    name = storage.file_name(url)
    return name == "result.zarr" or bool(_NO_SCENE.search(name))


def _folder(url: str) -> str:
    return redact(url).rpartition("/")[0]


def _parents(url: str) -> list[str]:
    path = redact(url)
    return [path[: slash.start()] for slash in re.finditer("/", path)]
