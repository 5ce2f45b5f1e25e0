"""Sums the first 1,024 odd numbers with cuda.core, and the kernels in the PTX file it is given."""

import ctypes
import sys
from pathlib import Path

import numpy
from cuda.core import Device, LaunchConfig, LegacyPinnedMemoryResource, ObjectCode, launch

COUNT = 1024

device = Device()
device.set_current()
stream = device.create_stream()
add = ObjectCode.from_ptx(Path(sys.argv[1]).read_bytes()).get_kernel("cufault_add")

host = LegacyPinnedMemoryResource().allocate(4 * COUNT)
values = (ctypes.c_uint32 * COUNT).from_address(int(host.handle))
left, right = (device.allocate(4 * COUNT, stream=stream) for _ in range(2))
for first, buffer in enumerate([left, right]):
    values[:] = range(first, first + COUNT)
    buffer.copy_from(host, stream=stream)
    stream.sync()

launch(stream, LaunchConfig(grid=4, block=256), add, left, left, right, numpy.uint64(COUNT))
left.copy_to(host, stream=stream)
stream.sync()
print(sum(values))
