"""Collect STAC items from files, URLs, dicts and pystac objects."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin, urlsplit

from ...errors import LdtsaError, redact
from ...scene.concurrency import map_reads
from .. import storage
from ..mosaic.listing import RASTERS

#: More items than this are refused. Each takes several kB, in every worker.
MOST_ITEMS = 200_000
_API_PATH = re.compile(r"/(collections/[^/]+(/items(/[^/]+)?)?|search|items)$")


@dataclass
class Item:
    """A STAC item, and the URL from which its relative links count."""

    fields: Mapping[str, Any]
    base: str
    #: What its collection says of the assets of all items.
    shared_assets: Mapping[str, Any]
    #: Whether it is known to be the only item in its folder.
    alone: bool = False

    @property
    def name(self) -> str:
        return str(self.fields.get("id", "without an id"))

    @property
    def properties(self) -> Mapping[str, Any]:
        return self.fields.get("properties") or {}

    def assets(self) -> dict[str, dict[str, Any]]:
        """The assets by key, each with an absolute `href`."""
        assets = {}
        for key, asset in (self.fields.get("assets") or {}).items():
            if isinstance(asset, Mapping) and isinstance(asset.get("href"), str):
                href = _resolved(asset["href"], self.base)
                assets[key] = {**self.shared_assets.get(key, {}), **asset, "href": href}
        return assets

    def copy_of(self, url: str) -> str | None:
        """Where a remote asset would lie if it was downloaded with the item."""
        if storage.is_local(url) or not storage.is_local(self.base):
            return None
        copy = storage.beside(self.base, storage.file_name(url))
        # Many items call their assets B04.tif, so the copy's name or folder must tell whose it is.
        is_named = self.name.removesuffix("_SR") in "/".join(copy.split("/")[-2:])
        return copy if is_named or self.alone else None


def is_stac(source: object) -> bool:
    """Whether an object is STAC: a dict, or an item, collection, catalogue or search of pystac.

    >>> is_stac({"type": "FeatureCollection", "features": []}), is_stac(["a.tif"])
    (True, False)
    """
    if isinstance(source, dict):
        return True
    return any(kind.__module__.startswith("pystac") for kind in type(source).__mro__)


def named_items(
    objects: Sequence[Any], urls: Sequence[str], named: Collection[str]
) -> tuple[list[Item], list[str]]:
    """The items of STAC objects and of the named files that are STAC, and the files that remain."""
    items = [item for source in objects for item in _items_of_object(source)]
    candidates = [url for url in urls if url in named and _may_be_stac(url)]
    used = set()
    for url, document in zip(candidates, _documents(candidates), strict=True):
        if _kind(document):
            items += _items_of_document(document, url)
            used.add(url)
    if (objects or used) and not items:
        raise LdtsaError("The STAC collection has no items. Widen the search that made it.")
    return _distinct(items), [url for url in urls if url not in used]


def _distinct(items: list[Item]) -> list[Item]:
    """Searches that overlap, and a collection beside its own items, give an item twice."""
    return list({(item.name, _first_href(item)): item for item in items}.values())


def _first_href(item: Item) -> str:
    return redact(next((asset["href"] for asset in item.assets().values()), ""))


def _may_be_stac(url: str) -> bool:
    name = storage.file_name(url).lower()
    if name.endswith((".json", ".geojson")):
        return True
    return storage.is_web(url) and not name.endswith(RASTERS) and bool(_API_PATH.search(urlsplit(url).path))


def items_in_folder(urls: Sequence[str]) -> list[Item]:
    """The items among the files of a folder or glob, if they describe every raster there."""
    rasters = {url for url in urls if url.lower().endswith(RASTERS)}
    # Beside rasters, GeoJSON is labels, which may be large.
    files = [url for url in urls if url.lower().endswith(".json" if rasters else (".json", ".geojson"))]
    # A few files tell whether a folder has STAC at all, so that a mosaic's other sidecars cost no reads.
    if not any(_kind(document) for document in _documents(files[:3] + files[3:][-1:], lenient=True)):
        return []
    items = []
    for url, document in zip(files, _documents(files, lenient=True), strict=True):
        if _kind(document) in ("Feature", "FeatureCollection"):
            items += _items_of_document(document, url)
    items = _distinct(items)
    in_folder = Counter(storage.beside(item.base, "") for item in items)
    described = set()
    for item in items:
        item.alone = in_folder[storage.beside(item.base, "")] == 1
        for asset in item.assets().values():
            described |= {asset["href"], item.copy_of(asset["href"])}
    return items if rasters <= described else []


def _documents(urls: Sequence[str], lenient: bool = False) -> list[Any]:
    """Some JSON files. With `lenient`, one that is not JSON gives None."""

    def read(url: str) -> Any:
        if storage.is_local(url):
            storage.details(url)  # which names a missing file as such
        filesystem, path = storage.locate(url)
        # In one request: an API answers without a length, and knows no ranges.
        content = storage.retried(url, lambda: filesystem.cat_file(path))
        try:
            return json.loads(content)
        except (ValueError, RecursionError) as error:
            if lenient:
                return None
            raise LdtsaError(
                f"{redact(url)} is not JSON ({error}); expected a STAC item or collection."
            ) from None

    return map_reads(read, urls, remote=not all(map(storage.is_local, urls)))


def _kind(document: Any) -> str | None:
    """Its type: Feature, FeatureCollection, Catalog or Collection, or None if it is not STAC."""
    if not isinstance(document, dict):
        return None
    if isinstance(document.get("features"), list):
        is_items = all(_kind(feature) == "Feature" for feature in document["features"])
        return "FeatureCollection" if is_items else None
    if document.get("type") in ("Catalog", "Collection"):
        return document["type"]
    return "Feature" if isinstance(document.get("assets"), dict) else None


def _items_of_object(source: Any) -> Iterator[Item]:
    here = os.path.join(os.getcwd(), "item.json")
    if isinstance(source, dict):
        if _kind(source) is None:
            raise LdtsaError(
                "The dict is no STAC item or collection: it has no 'assets', nor 'features' that have them."
            )
        base = _link(source, "self", here) or here
        if "features" in source:  # it is all that the user means, though its search had further pages
            source = source | {"links": [], "numberMatched": None}
        yield from _items_of_document(source, base)
    elif hasattr(source, "properties"):
        base = source.get_self_href() or here
        yield Item(source.to_dict(include_self_link=False, transform_hrefs=False), base, {})
    elif hasattr(source, "get_items"):
        shared = source.to_dict(include_self_link=False, transform_hrefs=False).get("item_assets", {})
        for count, child in enumerate(source.get_items(recursive=True)):
            _check_count(count, source.id)
            for item in _items_of_object(child):
                yield Item(item.fields, item.base, shared)
    elif hasattr(source, "items"):
        # An item collection has a list, and a search a method.
        for count, child in enumerate(source.items() if callable(source.items) else source.items):
            _check_count(count, "The search")
            yield from _items_of_object(child)
    else:
        raise LdtsaError(f"A STAC {type(source).__name__} is no scene; expected an item or a collection.")


def _items_of_document(document: dict[str, Any], url: str) -> list[Item]:
    """The items in a document, and in those that it links to, level by level."""
    items: list[Item] = []
    seen = {url}
    level: list[tuple[Any, str, Mapping[str, Any]]] = [(document, url, {})]
    while level:
        linked: dict[str, Mapping[str, Any]] = {}
        for current, base, shared in level:
            kind = _kind(current)
            if kind is None:
                raise LdtsaError(
                    f"{redact(base)}, to which {redact(url)} links, is not STAC. Correct the link."
                )
            if kind == "Feature":
                items.append(Item(current, base, shared))
                continue
            for feature in current.get("features", ()):
                items.append(Item(feature, _link(feature, "self", base) or base, shared))
            matched = current.get("numberMatched") if storage.is_web(base) else None
            _check_count(matched if isinstance(matched, int) else 0, redact(url))
            onward = [link for link in _onward_links(current, base) if link not in seen]
            linked |= dict.fromkeys(onward, current.get("item_assets") or shared)
        _check_count(max(len(items), len(seen) + len(linked)), redact(url))
        seen.update(linked)
        level = list(zip(_documents(list(linked)), linked, linked.values(), strict=True))
    return items


def _onward_links(document: dict[str, Any], base: str) -> list[str]:
    links = [link for link in document.get("links") or () if isinstance(link, dict) and link.get("href")]
    static = [_resolved(link["href"], base) for link in links if link.get("rel") in ("item", "child")]
    if static and "features" not in document:
        return static
    # A saved page is what the user chose to keep. Only a server's own pages lead on.
    pages = [link for link in links if link.get("rel") in ("items", "next") and storage.is_web(base)]
    pages = [link for link in pages if "json" in link.get("type", "json")]
    if any(link.get("method", "GET") != "GET" for link in pages):
        raise LdtsaError(
            f"{redact(base)} gives its further pages only by POST. Search with pystac-client, and pass that."
        )
    return [_resolved(link["href"], base) for link in pages[:1]]


def _check_count(count: int, name: str) -> None:
    if count > MOST_ITEMS:
        raise LdtsaError(f"{name} has over {MOST_ITEMS:,} items. Narrow it to an area and a season.")


def _link(document: Mapping[str, Any], relation: str, base: str) -> str | None:
    for link in document.get("links") or ():
        if isinstance(link, dict) and link.get("rel") == relation and link.get("href"):
            return _resolved(link["href"], base)
    return None


def _resolved(href: str, base: str) -> str:
    if "://" in href:
        return href.removeprefix("file://")
    if storage.is_local(base):
        return os.path.normpath(os.path.join(os.path.dirname(base), href))
    if storage.is_web(base):
        return urljoin(base, href)
    from pystac.utils import make_absolute_href

    return make_absolute_href(href, base)  # which also knows buckets
