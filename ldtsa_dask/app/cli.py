"""The `ldtsa` command. It only parses: the heavy libraries load when a job starts."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from ..errors import LdtsaError, redact
from ..version import __version__
from . import cluster, options

_INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ldtsa")
def ldtsa() -> None:
    """Reduce and classify hyperspectral scenes and mosaics from a few labels.

    SCENE is a file, several files, a folder, a quoted glob, a satellite product or a STAC collection, on
    disk or at a URL. Repeat an interrupted command to finish it.
    """


def _given(values: dict[str, Any]) -> dict[str, Any]:
    """The options that were given, as the keys of a recipe."""
    given = {key: value for key, value in values.items() if value is not None}
    if given.pop("no_mask", False):
        if "mask" in given:
            raise click.UsageError("--mask and --no-mask contradict each other.")
        given["mask"] = False
    return given


@contextmanager
def _importing() -> Iterator[None]:
    """Collecting garbage among the libraries' objects would take a fifth of their import and of the exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _run(values: dict[str, Any], origin: str) -> None:
    """Check a job's settings, which is quick, and only then import what it needs and run it."""
    with _importing():
        from . import jobs, recipe

        job = recipe.validate(values, origin)
        if job.cluster and not job.dry_run:
            cluster.prepare(job.cluster)
        run_job = jobs.load(job)
    run_job()


def _add_job(name: str, text: str, *decorators: options.Decorator) -> None:
    def command(**values: Any) -> None:
        _run({"job": name} | _given(values), f"ldtsa {name}")

    with_options = options.together(*decorators, options.RUNNING)
    ldtsa.command(name, help=text)(with_options(command))


_add_job(
    "demo",
    "Classify the Indian Pines scene.",
    options.output("DIR", "[default: ldtsa-demo]", required=False),
    options.CONTEXT,
)
_add_job(
    "classify",
    "Fit, map the scene and report the accuracy.",
    options.SCENE,
    options.LABELS,
    options.repeated(
        "--test",
        metavar="FILE",
        help="Labels to measure accuracy on; may be repeated. [default: estimate it]",
    ),
    options.PROBABILITY_SAMPLE,
    options.output("DIR", "Folder for the model, the maps and the report."),
    options.FITTING,
)
_add_job(
    "fit",
    "Fit a model and save it.",
    options.SCENE,
    options.LABELS,
    options.output("MODEL", "The .npz file to write."),
    options.FITTING,
)
_add_job(
    "predict",
    "Map classes with a saved model.",
    click.argument("model"),
    options.SCENE,
    options.output("OUT", "A .zarr for classes and confidence, or a .tif for classes."),
    options.flag("--probabilities", "Add each class's probability; a .tif gets only these."),
    options.flag("--novelty", "Add how unlike the training spectra each pixel is; a .tif gets only this."),
    options.unknown("as in the fit"),
)
_add_job(
    "transform",
    "Write the reduced cube.",
    click.argument("model"),
    options.SCENE,
    options.output("OUT", "A .zarr or .tif."),
)
_add_job(
    "suggest",
    "Choose the places to label next.",
    click.argument("model"),
    options.SCENE,
    options.single("-n", type=options.POSITIVE, metavar="N", help="How many places. [default: 50]"),
    options.single("--within", metavar="FILE", help="Choose only inside these polygons or this raster."),
    options.output("POINTS.gpkg", "Points whose `class` you fill in, to give as one more --labels."),
)
_add_job(
    "reference",
    "Draw a stratified random sample of a map, for its accuracy and areas.",
    click.argument("map"),
    options.single("-n", type=options.POSITIVE, metavar="N", help="How many points. [default: 500]"),
    options.single("--minimum", type=options.POSITIVE, metavar="N", help="Fewest points of a mapped class."),
    options.RANDOM_STATE,
    options.output("POINTS.gpkg", "Points whose `class` you fill in, for `assess --probability-sample`."),
)
_add_job(
    "assess",
    "Measure a map's accuracy and class areas.",
    click.argument("map"),
    options.LABELS,
    options.PROBABILITY_SAMPLE,
    options.output("FILE", "Also write the figures as JSON.", required=False),
)
_add_job(
    "ingest",
    "Copy any scene or mosaic to a well-chunked zarr cube.",
    options.SCENE,
    options.output("CUBE.zarr", "The store to write."),
)


@ldtsa.command()
@click.argument("path", nargs=-1, required=True)
@options.SCENE_OPTIONS
def info(path: tuple[str, ...], **values: Any) -> None:
    """Describe a scene, a model or a partly written output."""
    with _importing():
        from . import recipe, settings

        opening = settings.validate(_given(values), recipe.SceneOptions, "ldtsa info")
        from .console import show
        from .info import describe
    show(describe(path, opening.for_open_scene()))


@ldtsa.command()
@click.argument("file", metavar="RECIPE.yaml")
@options.output("OUT", "In place of the recipe's output.", required=False)
@options.RUNNING
def run(file: str, **values: Any) -> None:
    """Run the job in a recipe. Options given here win over the recipe's."""
    from . import settings

    _run(settings.read(file) | _given(values), file)


@ldtsa.group()
def tutorial() -> None:
    """Real files to follow the tutorial with."""


@tutorial.command()
def files() -> None:
    """Write the Indian Pines scene and a few labels into this folder."""
    from .tutorial import write_files

    write_files()


@tutorial.command()
@click.argument("points", metavar="POINTS.gpkg")
def fill(points: str) -> None:
    """Fill in the empty classes from the scene's ground survey, in place of your fieldwork."""
    from .tutorial import fill_in

    fill_in(points)


def main() -> None:
    """Run a command. A failure is a line or two; set LDTSA_DEBUG=1 for the traceback."""
    # A batch system's stop signal unwinds like Ctrl-C, so that clusters are closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Dask supplies the parallelism, so BLAS need not start a thread a core as it loads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        status = ldtsa(standalone_mode=False)
    except Exception as error:
        if os.environ.get("LDTSA_DEBUG") and not isinstance(error, click.UsageError | click.Abort):
            raise
        message, status = _failure(error)
        click.echo(redact(message), err=True)
    gc.freeze()  # the exit then need not search the job's objects for garbage
    sys.exit(status)


def _failure(error: Exception) -> tuple[str, int]:
    """What to tell the user, and the exit status."""
    if isinstance(error, click.exceptions.NoArgsIsHelpError):
        return error.format_message(), error.exit_code
    if isinstance(error, click.UsageError):
        command = error.ctx.command_path if error.ctx else "ldtsa"
        return f"error: {error.format_message()} See `{command} --help`.", error.exit_code
    if isinstance(error, click.Abort):
        return "Interrupted. Repeat the command to finish.", _INTERRUPTED
    text = str(error)
    if not isinstance(error, LdtsaError | OSError):
        text = f"{type(error).__name__}: {error} (LDTSA_DEBUG=1 shows where)"
    return f"error: {' '.join(text.split())}", 1
