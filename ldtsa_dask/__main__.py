"""`python -m ldtsa_dask` is the `ldtsa` command."""

from .app.cli import main

if __name__ == "__main__":
    main()
