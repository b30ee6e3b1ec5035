"""The other files that a GDAL raster's pixels come from: sidecars, and whatever lies behind a VRT."""

from __future__ import annotations

import contextvars
import os
import re
from contextlib import suppress
from xml.etree import ElementTree

import rasterio

from ...errors import LdtsaError
from ...scene.concurrency import map_reads
from .. import storage

#: A GIS rewrites these for statistics and overviews. What else they say is in the raster's description.
_DISPLAY = (".aux.xml", ".ovr")
#: The elements of an .aux.xml that change what a VRT makes of a source.
_MEANINGFUL = ("NoDataValue", "Scale", "Offset", "ColorInterp", "SRS", "GeoTransform", "GCP")
#: Sources that are not opened, since no further raster lies behind them and a VRT may have thousands.
_PLAIN = (".tif", ".tiff", ".jp2")
_GDAL_PREFIXES = {"/vsicurl/": "", "/vsis3/": "s3://", "/vsigs/": "gs://", "/vsigzip/": "", "vrt://": ""}


def dependencies(dataset: rasterio.DatasetReader, url: str) -> dict[str, object]:
    """Each file behind an open raster, itself first, with what changes when its part of the pixels does."""
    found: dict[str, object] = {url: storage.signature(url)}
    for sidecar in _sidecars(dataset, url):
        found[sidecar] = None if sidecar.lower().endswith(_DISPLAY) else storage.signature(sidecar)
    # Level by level, so that VRTs may nest to any depth, or in a circle.
    sources = _sources(dataset, url)
    while sources := [source for source in dict.fromkeys(sources) if source not in found]:
        remote = not all(map(storage.is_local, sources))
        # Outside `storage.remembering`, which would fetch and keep the header of each.
        visited = contextvars.Context().run(map_reads, _visit, sources, remote)
        found |= dict.fromkeys(sources)
        sources = []
        for versions, behind in visited:
            found |= versions
            sources += behind
    return found


def _sidecars(dataset: rasterio.DatasetReader, url: str) -> list[str]:
    folder, _, name = dataset.name.rpartition("/")
    if dataset.driver == "VRT":
        names = [name + suffix for suffix in (".aux.xml", ".msk")]
    else:
        names = [file.removeprefix(f"{folder}/") for file in dataset.files if file.startswith(f"{folder}/")]
    sidecars = (storage.beside(url, other.partition("?")[0]) for other in names if other != name)
    return [sidecar for sidecar in sidecars if sidecar != url and storage.exists(sidecar)]


def _visit(url: str) -> tuple[dict[str, object], list[str]]:
    """The versions of a VRT's source and its sidecars, and the sources behind it in turn."""
    versions: dict[str, object] = {}
    sources = []
    name = storage.file_name(url).lower()
    # A source that cannot be reached fails the read that needs it, and no other.
    with suppress(OSError, LdtsaError, ElementTree.ParseError):
        local = storage.is_local(url)
        if local and os.path.isdir(url):
            return {url: storage.token(sorted((storage.list_files(url) or {}).items()))}, []
        versions[url] = storage.signature(url)
        sidecars = []
        if local and name.endswith(_PLAIN):
            # A VRT that shrinks a source reads its overviews.
            sidecars = [url + suffix for suffix in (".aux.xml", ".msk", ".ovr")]
            sidecars += [os.path.splitext(url)[0] + suffix for suffix in (".tfw", ".j2w", ".wld")]
        elif local or name.endswith(".vrt"):
            with storage.open_raster(url) as dataset:
                sidecars = _sidecars(dataset, url)
                sources = _sources(dataset, url)
        for sidecar in filter(storage.exists, sidecars):
            versions[sidecar] = (
                _meaning(sidecar) if sidecar.endswith(".aux.xml") else storage.signature(sidecar)
            )
    return versions, sources


def _meaning(url: str) -> object:
    """What an .aux.xml says beyond statistics, or None."""
    elements = ElementTree.fromstring(storage.read_bytes(url)).iter()
    return [(found.tag, found.text, found.attrib) for found in elements if found.tag in _MEANINGFUL] or None


def _sources(dataset: rasterio.DatasetReader, url: str) -> list[str]:
    """GDAL's own list leaves out subdatasets and the sources of sources, so the XML is read."""
    if dataset.driver != "VRT":
        return []
    sources = []
    for element in ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"]).iter():
        if element.tag in ("SourceFilename", "SourceDataset") and element.text:
            name = _file_in(element.text.strip())
            if element.get("relativeToVRT") == "1" and storage.is_local(name) and not os.path.isabs(name):
                name = storage.beside(url, name)
            if not name.startswith(("/vsi", "<")):
                sources.append(os.path.abspath(name) if storage.is_local(name) else name)
    return sources


def _file_in(name: str) -> str:
    """The path or URL of the file in one of GDAL's names, such as NETCDF:"a.nc":band or /vsizip/a.zip/b."""
    if subdataset := re.fullmatch(
        r'[A-Z][A-Z0-9_]+:(?:[^":]*:)?"([^"]+)".*|[A-Z][A-Z0-9_]+:([^:]+):.*', name
    ):
        name = subdataset[1] or subdataset[2]
    if archive := re.fullmatch(r"/vsi(?:zip|tar)/\{?(.+?\.(?:zip|tar|tgz|tar\.gz))\}?/.*", name, re.I):
        name = archive[1]
    if name.startswith("vrt://"):
        name = name.partition("?")[0]
    for prefix, scheme in _GDAL_PREFIXES.items():
        if name.startswith(prefix):
            return scheme + name.removeprefix(prefix)
    return name
