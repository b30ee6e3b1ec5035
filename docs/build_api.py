"""Make the API pages from the docstrings, with pdoc: python docs/build_api.py FOLDER"""

import fnmatch
import sys
from pathlib import Path

import pdoc

import ldtsa_dask

#: The public names, and the types of what they return.
MODULES = ("ldtsa_dask", "ldtsa_dask.accuracy", "ldtsa_dask.labels")


def main(folder: str) -> None:
    for name in ldtsa_dask.__all__:  # they load on first use, and pdoc sees only what is loaded
        setattr(ldtsa_dask, name, getattr(ldtsa_dask, name))
    for estimator in (ldtsa_dask.LDTSA, ldtsa_dask.SceneClassifier):
        # scikit-learn adds these methods, with long docstrings, for arguments that it takes for metadata.
        for name in fnmatch.filter(list(vars(estimator)), "set_*_request"):
            delattr(estimator, name)
    pdoc.render.configure(docformat="numpy", show_source=False)
    pdoc.pdoc(*MODULES, output_directory=Path(folder))
    print(f"Open {Path(folder, 'ldtsa_dask.html')}")


if __name__ == "__main__":
    main(*sys.argv[1:])
