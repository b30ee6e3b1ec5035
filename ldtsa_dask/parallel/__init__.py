"""Everything that talks to Dask, and nothing that knows a file format."""
