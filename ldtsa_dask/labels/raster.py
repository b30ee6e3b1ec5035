from .layers import has_class  # noqa: F401
from .placing.raster import RasterLabels  # noqa: F401
