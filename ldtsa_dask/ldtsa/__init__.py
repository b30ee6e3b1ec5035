"""The paper's method: patches, their alignment, and the projection that follows."""
