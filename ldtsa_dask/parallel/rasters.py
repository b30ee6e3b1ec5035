from .graph import call  # noqa: F401
from .stored import Stored  # noqa: F401
from .tiles import InMemory  # noqa: F401
from .tiles import TiledArray as Raster  # noqa: F401
