"""moto's S3 server, but a range costs its own bytes: python -m benchmarks.s3_server -H 127.0.0.1 -p PORT

moto loads a whole object to answer each range of it. On the cores that the workers use, that would be most
of what is measured.
"""

import mmap

from moto.s3.models import FakeKey
from moto.server import main

#: moto keeps objects over 16 MB in files.
_LARGE = 16 << 20
_whole = FakeKey.value


def _mapped(key):
    """A large object as a memory map, of which moto's slice for a range reads only that part."""
    if key.contentsize <= _LARGE:
        return _whole.fget(key)
    if "mapped" not in vars(key):
        key._value_buffer.flush()
        key.mapped = mmap.mmap(key._value_buffer.fileno(), 0, access=mmap.ACCESS_READ)
    return key.mapped


if __name__ == "__main__":
    FakeKey.value = property(_mapped, _whole.fset)
    main()
