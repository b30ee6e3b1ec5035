"""Run `ldtsa` as a user does, and the files that it needs."""

import subprocess
import sys
from pathlib import Path

import ldtsa_dask as ld
from tests.scenes import fields, scattered

ROOT = Path(__file__).parents[1]
LDTSA = [sys.executable, "-m", "ldtsa_dask"]


def ldtsa(*words, cwd=None):
    return subprocess.run([*LDTSA, *map(str, words)], capture_output=True, text=True, cwd=cwd, timeout=300)


def write_job(folder, **options):
    """scene.tif, train.tif and test.tif in a folder. Returns the true classes."""
    scene, truth = fields(**options)
    train = scattered(truth)
    for name, array in {"scene": scene, "train": train, "test": truth.where(train == 0, 0)}.items():
        ld.write(array, folder / f"{name}.tif")
    return truth
