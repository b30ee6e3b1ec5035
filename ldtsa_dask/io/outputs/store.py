"""Zarr outputs: create one or take up an unfinished one, fill it tile by tile, and put it in place."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from zarr.codecs import BloscCodec

from ...errors import LdtsaError, listing, redact
from ...scene.grid import Tile, Tiling
from ...version import __version__
from ..storage import is_local, locate
from .record import FOLDER, Record
from .targets import exists_error

FORMAT = 1
#: An output that will replace another, or become a GeoTIFF, is built under its name plus this.
STAGING = ".partial"
ANOTHER_JOB = "is an unfinished output of another model, source or options"


def attributes(url: str) -> dict[str, Any] | None:
    """The root attributes of a store that this package wrote, or None for anything else."""
    fs, path = locate(url)
    with suppress(FileNotFoundError, NotADirectoryError):
        attrs = json.loads(fs.cat_file(f"{path}/zarr.json")).get("attributes", {})
        return attrs if "ldtsa_status" in attrs else None
    return None


def progress(url: str) -> tuple[int, int] | None:
    """Finished and total tiles of an unfinished output, or None for anything else."""
    attrs = attributes(url)
    if attrs is None or attrs["ldtsa_status"] == "complete":
        return None
    return len(Record(url, attrs["ldtsa_job"]).read()[0]), attrs["ldtsa_tiles"]


def require_ours(url: str) -> dict[str, Any] | None:
    """Its attributes if `url` is our store and nothing besides, None if it is free; else an error."""
    attrs, (fs, path) = attributes(url), locate(url)
    if not fs.exists(path):
        return None
    entries = {entry.rstrip("/").rpartition("/")[2] for entry in fs.ls(path, detail=False)}
    # A kill can leave a half-written zarr.json behind, and file managers leave their own traces.
    entries = {
        e for e in entries if not (e.startswith("zarr.") and e.endswith(".partial")) and e != ".DS_Store"
    }
    if strangers := entries - ({"zarr.json", FOLDER, *attrs["ldtsa_members"]} if attrs else set()):
        raise FileExistsError(
            f"{redact(url)} exists and holds what ldtsa did not write there "
            f"({listing(sorted(strangers), 3)}), "
            "so it is never replaced. Choose another name, or remove it yourself."
        )
    return attrs


def workplace(target: str, job: str, variables: Collection[str], overwrite: bool) -> str:
    """Where to build a job's store: at the target, or beside it while an old result must survive."""
    old = require_ours(target)
    if old is None:
        return target
    if old["ldtsa_status"] != "complete":
        if old["ldtsa_job"] not in (job, "") and not overwrite:
            raise exists_error(target, ANOTHER_JOB)
        return target
    if not overwrite:
        raise exists_error(target)
    if "scene" in old["ldtsa_members"] and "scene" not in variables:
        raise LdtsaError(
            f"{redact(target)} is an ingested scene, which results never replace. Choose another name."
        )
    return target + STAGING


class Store:
    """A store being written by one job. As the sink of that job, it travels to the workers."""

    def __init__(self, url: str, job: str, data: xr.Dataset, tiling: Tiling, tiles: int) -> None:
        """Take up the job's store at `url`, or begin one that is laid out like `data`."""
        self.url, self.tiling, self.record = url, tiling, Record(url, job)
        old = require_ours(url)
        if old is None or old["ldtsa_job"] != job:
            remove(url)
            _create(url, data, tiling, {"ldtsa_job": job, "ldtsa_tiles": tiles})
        self.complete = old is not None and old["ldtsa_job"] == job and old["ldtsa_status"] == "complete"
        if not self.complete:
            self.record.begin()
        with zarr.config.set({"array.write_empty_chunks": True}):  # `put` leaves them out itself
            self.arrays = {
                name: zarr.open_array(url, path=str(name), mode="r+", zarr_format=3) for name in data
            }

    def put(self, tile: Tile, blocks: Mapping[str, np.ndarray]) -> None:
        if blocks:
            self.record.require_visible()
        for name, block in blocks.items():
            array = self.arrays[name]
            if not _only(block, array.fill_value):
                array[(..., *self.tiling.window(tile).slices)] = block if array.ndim == 3 else block[0]

    def mark(self, tile: Tile, sound: bool) -> None:
        self.record.mark(tile, sound)

    def finish(self) -> None:
        fs, path = locate(self.url)
        if is_local(self.url):
            for leftover in Path(path).rglob("*.partial"):  # chunks that a killed worker was writing
                leftover.unlink(missing_ok=True)
        _update(self.url, ldtsa_status="complete")
        with suppress(FileNotFoundError):
            fs.rm(f"{path}/{FOLDER}", recursive=True)


def _only(block: np.ndarray, fill: Any) -> bool:
    """Whether a block is all fill. zarr's own test is slower than compressing; this mostly needs a pixel."""
    return all((np.isnan(part) if np.isnan(fill) else part == fill).all() for part in (block[:, 0, 0], block))


def _create(url: str, data: xr.Dataset, tiling: Tiling, job: dict[str, Any]) -> None:
    template, encoding = data.copy(), {}
    for name, array in data.items():
        template[name] = array.copy(data=da.empty(array.shape, dtype=array.dtype, chunks=-1))
        encoding[name] = {
            "chunks": (*array.shape[:-2], *tiling.size),
            # Decodes two to three times as fast as zarr's default, at about the same size.
            "compressors": BloscCodec(cname="lz4", clevel=5, shuffle="bitshuffle"),
            # `_FillValue` alone would leave unwritten chunks at 0, which may be a class.
            "fill_value": nodata_of(array) or 0,
        }
    template.attrs |= {
        "Conventions": "CF-1.10",
        "source": f"ldtsa-dask {__version__}",
        "ldtsa_format": FORMAT,
        "ldtsa_status": "incomplete",
        "ldtsa_members": [str(name) for name in data.variables],
        **job,
    }
    # The job is named last: a store without it is one whose creation was cut short.
    template.attrs["ldtsa_job"] = ""
    zarr.create_group(url, attributes=template.attrs)
    with warnings.catch_warnings():
        # Plain xarray expects consolidated metadata, which zarr 3 warns is not yet in its specification.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        template.to_zarr(url, mode="a", encoding=encoding, compute=False, zarr_format=3, consolidated=True)
    _update(url, **job)


def nodata_of(array: xr.DataArray) -> float | None:
    """The value that stands for nodata in an array to be written, if any."""
    declared = array.attrs.get("_FillValue", array.attrs.get("nodata"))
    return np.nan if declared is None and array.dtype.kind == "f" else declared


def _update(url: str, **attrs: Any) -> None:
    zarr.open_group(url, mode="r+", zarr_format=3).update_attributes(attrs)


def remove(url: str) -> None:
    """Remove one of our stores. A removal cut short leaves an unfinished store, not a hollow one."""
    fs, path = locate(url)
    if attributes(url) is not None:
        _update(url, ldtsa_status="incomplete", ldtsa_job="")
        for entry in fs.ls(path, detail=False):
            if not entry.endswith("/zarr.json"):
                fs.rm(entry, recursive=True)
        fs.rm(path, recursive=True)


def move(source: str, target: str) -> None:
    """Put a complete store in the place of an older one. Whenever this stops, one of them is whole."""
    remove(target)
    (fs, old), (_, new) = locate(source), locate(target)
    if is_local(target):
        os.rename(old, os.path.realpath(new))
        return
    # Object stores can only copy, so the target reads as unfinished until its root arrives, last.
    root = json.loads(fs.cat_file(f"{old}/zarr.json"))
    root["attributes"] |= {"ldtsa_status": "incomplete", "ldtsa_job": ""}
    fs.pipe_file(f"{new}/zarr.json", json.dumps(root).encode())
    names = [name[len(old) :] for name in fs.find(old) if name != f"{old}/zarr.json"]
    fs.copy([old + name for name in names], [new + name for name in names])
    fs.cp_file(f"{old}/zarr.json", f"{new}/zarr.json")
    remove(source)
