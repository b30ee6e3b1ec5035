"""The `ldtsa` command. It only parses: the heavy libraries load when a job starts."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import click

from ..errors import LdtsaError, redact
from ..version import __version__

_Decorator = Callable[[Any], Any]


def _group(*decorators: _Decorator) -> _Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _context(_: Any, __: Any, value: str | None) -> str | int | None:
    if value in (None, "auto"):
        return value
    if not (value and value.isdecimal()):
        raise click.BadParameter(f"found {value!r}; expected auto, 0 for none, or a level from 1.")
    return int(value)


def _output(metavar: str, text: str, required: bool = True) -> _Decorator:
    return click.option("-o", "--output", metavar=metavar, required=required, help=text)


_POSITIVE = click.IntRange(min=1)
_running = _group(
    click.option(
        "--cluster", metavar="FILE_OR_ADDRESS", help="A config, scheduler file or address. [default: local]"
    ),
    click.option("--overwrite", is_flag=True, help="Replace an existing output."),
    click.option("--dry-run", is_flag=True, help="Print tiles, bytes and memory, and stop."),
)
_scene = _group(
    click.argument("scene", nargs=-1, required=True),
    click.option("--variable", metavar="NAME", help="The cube to take from a file that holds several."),
    click.option("--crs", metavar="CRS", help="Projection of a mosaic's grid."),
    click.option(
        "--resolution",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SIZE",
        help="Pixel size of a mosaic's grid.",
    ),
    click.option(
        "--chunks", type=_POSITIVE, metavar="PIXELS", help="Side of a tile. [default: to suit the source]"
    ),
)
_labels = _group(
    click.option(
        "--labels", metavar="FILE", required=True, help="A label raster, polygons, points or a CSV."
    ),
    click.option("--column", metavar="NAME", help="The column that holds the class."),
    click.option("--layer", metavar="NAME", help="The layer of a GeoPackage that has several."),
    click.option("--labels-crs", metavar="CRS", help="The labels' CRS, where their file has none."),
    click.option("--labels-variable", metavar="NAME", help="The label array in a file that holds several."),
)
_with_context = click.option(
    "--context",
    metavar="auto|LEVEL",
    callback=_context,
    help="Spatial context; 0 is per pixel. [default: auto]",
)
_fitting = _group(
    _with_context,
    click.option("--max-per-class", type=_POSITIVE, metavar="N", help="Most training pixels of a class."),
    click.option(
        "--random-state", type=click.IntRange(min=0), metavar="N", help="Seed of every random choice."
    ),
)
_probability_sample = click.option(
    "--probability-sample", is_flag=True, help="The reference points are a probability sample: adjust areas."
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ldtsa")
def ldtsa() -> None:
    """Reduce and classify hyperspectral scenes and mosaics from a few labels.

    SCENE is a file, several files, a folder, a quoted glob or a URL. Repeat an interrupted command to
    finish it.
    """


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None and value is not False}


def _run(options: dict[str, Any], describe: Callable[[ModuleType], Any]) -> None:
    if not (options["cluster"] or options["dry_run"]):
        from .cluster import warm_up

        warm_up()  # the workers' imports then overlap ours
    # Collecting garbage among the libraries' objects would take a fifth of their import and of the exit.
    gc.disable()
    from . import jobs, recipe

    gc.freeze()
    gc.enable()
    jobs.run(describe(recipe))


def _job(name: str, text: str, *decorators: _Decorator) -> None:
    def command(**options: Any) -> None:
        _run(options, lambda recipe: recipe.KINDS[name](**_given(options)))

    ldtsa.command(name, help=text)(_group(*decorators, _running)(command))


_job(
    "demo", "Classify the Indian Pines scene.", _output("DIR", "[default: ldtsa-demo]", False), _with_context
)
_job(
    "classify",
    "Fit, map the scene and report the accuracy.",
    _scene,
    _labels,
    click.option("--test", metavar="FILE", help="Labels to measure accuracy on. [default: cross-validate]"),
    _probability_sample,
    _output("DIR", "Folder for the model, the maps and the report."),
    _fitting,
)
_job(
    "fit", "Fit a model and save it.", _scene, _labels, _output("MODEL", "The .npz file to write."), _fitting
)
_job(
    "predict",
    "Map classes with a saved model.",
    click.argument("model"),
    _scene,
    _output("OUT", "A .zarr for classes and confidence, or a .tif for classes."),
    click.option(
        "--probabilities", is_flag=True, help="Add each class's probability; a .tif gets only these."
    ),
)
_job(
    "transform",
    "Write the reduced cube.",
    click.argument("model"),
    _scene,
    _output("OUT", "A .zarr or .tif."),
)
_job(
    "assess",
    "Measure a map's accuracy and class areas.",
    click.argument("map"),
    _labels,
    _probability_sample,
    _output("FILE", "Also write the figures as JSON.", False),
)
_job(
    "ingest",
    "Copy any scene or mosaic to a well-chunked zarr cube.",
    _scene,
    _output("CUBE.zarr", "The store to write."),
)


@ldtsa.command()
@click.argument("path", nargs=-1, required=True)
@click.option("--variable", metavar="NAME", help="The cube to take from a file that holds several.")
def info(path: tuple[str, ...], variable: str | None) -> None:
    """Describe a scene, a model or a partly written output."""
    from .console import show
    from .info import describe

    show(describe(path, variable))


@ldtsa.command()
@click.argument("file", metavar="RECIPE.yaml")
@_output("OUT", "In place of the recipe's output.", False)
@_running
def run(file: str, **options: Any) -> None:
    """Run the job in a recipe. Options given here win over the recipe's."""
    _run(options, lambda recipe: recipe.read(file).model_copy(update=_given(options)))


def main() -> None:
    """Run a command. A failure is a line or two; set LDTSA_DEBUG=1 for the traceback."""
    # A batch system's stop signal unwinds like Ctrl-C, so that clusters are closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(ldtsa(standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        message, status = error.format_message(), error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "ldtsa"
        message, status = f"error: {error.format_message()} See `{command} --help`.", error.exit_code
    except click.Abort:
        message, status = "Interrupted. Repeat the command to finish.", 130
    except Exception as error:
        if os.environ.get("LDTSA_DEBUG"):
            raise
        known = isinstance(error, LdtsaError | OSError)
        text = str(error) if known else f"{type(error).__name__}: {error} (LDTSA_DEBUG=1 shows where)"
        message, status = f"error: {' '.join(text.split())}", 1
    click.echo(redact(message), err=True)
    sys.exit(status)
