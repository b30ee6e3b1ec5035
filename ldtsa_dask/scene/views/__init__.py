"""Sources that wrap a source. A view keeps its gaps and blocks, and is read in the same task."""
