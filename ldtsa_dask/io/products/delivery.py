"""The files of one delivery: those that were given, and those that lie beside them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

from ...errors import LdtsaError, listing, redact
from ...scene.concurrency import map_reads
from ...scene.sensors import SensorBand, plain_name
from ...scene.source import Source
from .. import storage
from ..readers.detect import open_source

#: The layer name of a metadata file.
METADATA = "metadata"
#: Larger metadata files are refused. Sentinel-2's, the largest, have under 1 MB.
_MOST_METADATA_BYTES = 64 << 20


class Part(NamedTuple):
    """What a file's name says: the delivery that it belongs to, and which layer it is.

    `layer` is empty for a file that is of no use, such as a preview. Of two files of one layer, the
    lower `rank` is used.
    """

    delivery: str
    layer: str
    rank: int = 0


@dataclass
class Delivery:
    """The given files of one delivery, by layer.

    `order` has the layers in the order of the user's list, if that seems meant. `chosen` names the layers
    that the user asked for with variable=, and `offset_given` says that the user declares the offset.
    """

    name: str
    files: dict[str, str] = field(default_factory=dict)
    order: Sequence[str] = ()
    chosen: Sequence[str] | None = None
    offset_given: bool = False

    @property
    def any_url(self) -> str:
        return next(iter(self.files.values()))

    @property
    def remote(self) -> bool:
        return not storage.is_local(self.any_url.rpartition("::")[2])

    def open(self, urls: Iterable[str]) -> list[Source]:
        """The headers of some files."""
        return map_reads(open_source, urls, self.remote)

    def existing(self, candidates: dict[str, list[str]]) -> dict[str, str]:
        """For each layer that has one, the first of its candidate URLs at which there is a file."""
        found = map_reads(first_existing, candidates.values(), self.remote)
        return {layer: url for layer, url in zip(candidates, found, strict=True) if url}

    def band_files(self, sensor: dict[str, SensorBand], beside: dict[str, list[str]]) -> dict[str, str]:
        """The files that become bands, by layer, in the bands' order.

        These are the sensor's bands among the given files, or else all that lie at their URLs in `beside`.
        """
        if self.chosen is not None:
            others = {layer: urls for layer, urls in beside.items() if layer not in self.files}
            files = self.existing(others) | self.files
            files.pop(METADATA, None)
            layers = chosen_layers(self.chosen, files, sensor, f"The product of {redact(self.any_url)}")
            return {layer: files[layer] for layer in layers}
        order = self.order if self.order and set(self.order) <= set(sensor) else sensor
        files = {layer: self.files[layer] for layer in order if layer in self.files}
        files = files or self.existing({layer: beside[layer] for layer in sensor if layer in beside})
        if not files:
            raise LdtsaError(
                f"{redact(self.any_url)} describes a product, but none of its band files is there. "
                "Download them too, and keep the delivery's own names and folders."
            )
        return files


def chosen_layers(
    names: Sequence[str], layers: Iterable[str], sensor: dict[str, SensorBand] | None, product: str
) -> list[str]:
    """The layers that some names stand for, in any of their spellings."""
    layers = list(layers)
    common = {band.common_name: label for label, band in (sensor or {}).items() if label in layers}
    if "nir08" in common:
        common.setdefault("nir", common["nir08"])
    spellings = common | {plain_name(layer): layer for layer in reversed(layers)}
    chosen = [name if name in layers else spellings.get(plain_name(name)) for name in names]
    absent = [name for name, layer in zip(names, chosen, strict=True) if layer is None]
    if absent:
        raise LdtsaError(f"{product} has no layer {listing(absent)}; its layers are {listing(layers, 30)}.")
    return [layer for layer in chosen if layer is not None]


def first_existing(urls: Iterable[str]) -> str | None:
    """The first URL at which there is a file."""
    return next((url for url in dict.fromkeys(urls) if storage.exists(url)), None)


def read_metadata(url: str) -> bytes:
    """The whole of a metadata file."""
    storage.details(url)  # which names a missing file as such

    def read() -> bytes:
        with storage.open_binary(url) as file:
            return file.read(_MOST_METADATA_BYTES + 1)

    content = storage.retried(url, read)
    if len(content) > _MOST_METADATA_BYTES:
        raise LdtsaError(
            f"{redact(url)} has over {_MOST_METADATA_BYTES >> 20} MB, so it is no metadata file."
        )
    return content


def read_xml(url: str) -> ElementTree.Element:
    """The root of an XML file."""
    try:
        return ElementTree.fromstring(read_metadata(url))
    except ElementTree.ParseError as error:
        raise damaged(url, error) from None


def damaged(url: str, cause: object) -> LdtsaError:
    """The error for a metadata file that cannot be understood."""
    return LdtsaError(f"The metadata in {redact(url)} is damaged or incomplete ({cause}). Download it again.")


def number(text: object, what: str, url: str) -> float:
    """A number that a metadata file must hold."""
    try:
        return float(text)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise damaged(url, f"it has no number for {what}") from None
