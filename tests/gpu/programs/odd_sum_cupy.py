"""Sums the first 1,024 odd numbers with CuPy."""

import cupy
import numpy

odd = cupy.asarray(numpy.arange(1024)) * 2 + 1
cupy.cuda.Device().synchronize()
print(odd.get().sum())
