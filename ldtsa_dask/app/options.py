"""The options that several commands share. Each has the name of its recipe key."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]

POSITIVE = click.IntRange(min=1)


def together(*decorators: Decorator) -> Decorator:
    """One decorator that applies several, so that they appear in the help in this order."""

    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def single(*names: str, **settings: Any) -> Decorator:
    """An option with one value, or None if it is left out. Click alone would keep the last of several."""

    def only_value(context: click.Context, option: click.Parameter, values: tuple) -> Any:
        if any(value != values[0] for value in values):
            name = "/".join([option.opts[-1], *option.secondary_opts])
            raise click.UsageError(f"{name} is given {len(values)} times, but takes one value.", context)
        return values[0] if values else None

    return click.option(*names, multiple=True, callback=only_value, **settings)


def repeated(*names: str, **settings: Any) -> Decorator:
    """An option whose values are all used, or None if it is left out."""
    return click.option(*names, multiple=True, callback=lambda _, __, values: values or None, **settings)


def flag(name: str, text: str) -> Decorator:
    """An option that is True, or None if it is left out."""
    return click.option(name, is_flag=True, callback=lambda _, __, given: given or None, help=text)


def output(metavar: str, text: str, required: bool = True) -> Decorator:
    return single("-o", "--output", metavar=metavar, required=required, help=text)


def unknown(default: str) -> Decorator:
    text = f'Map pixels unlike all training spectra as "unknown". [default: {default}]'
    return single("--unknown/--no-unknown", help=text)


def _level(text: str) -> str | int:
    if text == "auto":
        return text
    if not text.isdecimal():
        raise click.BadParameter(f"found {text!r}; expected auto, 0 for none, or a level from 1.")
    return int(text)


RUNNING = together(
    single(
        "--cluster",
        metavar="FILE_OR_ADDRESS",
        help="A config, a scheduler's file or address, or `local`. [default: this machine]",
    ),
    flag("--overwrite", "Replace an existing output."),
    flag("--dry-run", "Print tiles, bytes and memory, and stop."),
)
SCENE_OPTIONS = together(
    single("--variable", metavar="NAME", help="The cube to take from a file that holds several."),
    single("--bands", metavar="LIST", help="Bands to keep: B02,B03 or 1-10,15 or 400-900nm."),
    single("--aoi", metavar="FILE|W,S,E,N", help="Keep only the area in these polygons or bounds."),
    single(
        "--mask",
        metavar="FILE|NAME",
        help="Leave out the non-zero pixels of this raster or variable, beside the product's own flags.",
    ),
    flag("--no-mask", "Keep the pixels that the product flags as cloud or shadow."),
    single("--time", metavar="median|stack|STEP", help="How to combine dates. A STEP is such as 1MS or 16D."),
    single("--nodata", metavar="VALUE", help="The stored value that means no data; nan for none."),
    single(
        "--scale", metavar="FACTOR", help="Real values are stored x scale + offset. A,B,C gives one a band."
    ),
    single("--offset", metavar="VALUE", help="See --scale."),
    single("--crs", metavar="CRS", help="Projection of a mosaic's grid."),
    single(
        "--resolution",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SIZE",
        help="Pixel size of a mosaic's grid.",
    ),
    single("--chunks", type=POSITIVE, metavar="PIXELS", help="Side of a tile. [default: to suit the source]"),
)
SCENE = together(click.argument("scene", nargs=-1, required=True), SCENE_OPTIONS)
LABELS = together(
    repeated(
        "--labels",
        metavar="FILE",
        required=True,
        help="A raster, polygons, points, CSV or spectral library. Repeat it to join several.",
    ),
    single("--column", metavar="NAME", help="The column that holds the class."),
    single("--layer", metavar="NAME", help="The layer of a GeoPackage that has several."),
    single("--labels-crs", metavar="CRS", help="The labels' CRS, where their file has none."),
    single("--labels-variable", metavar="NAME", help="The label array in a file that holds several."),
    repeated("--labels-nodata", metavar="VALUE", help="A value of a label raster that means unlabelled."),
)
CONTEXT = single(
    "--context", type=_level, metavar="auto|LEVEL", help="Spatial context; 0 is per pixel. [default: auto]"
)
RANDOM_STATE = single(
    "--random-state", type=click.IntRange(min=0), metavar="N", help="Seed of every random choice."
)
FITTING = together(
    single(
        "--colours",
        metavar="FILE|CLASS=COLOUR,...",
        help="A table, .clr or QGIS .qml of class colours, or such as water=blue,corn=#e6c200.",
    ),
    CONTEXT,
    single("--n-components", type=POSITIVE, metavar="N", help="Size of the reduced cube. [default: 24]"),
    unknown("yes"),
    single("--max-per-class", type=POSITIVE, metavar="N", help="Most training pixels of a class."),
    RANDOM_STATE,
)
PROBABILITY_SAMPLE = flag(
    "--probability-sample", "The reference points are a probability sample: adjust areas."
)
