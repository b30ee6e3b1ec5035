"""What a fit learns, and how it maps one tile."""
