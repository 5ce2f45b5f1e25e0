"""Sums the first 1,024 odd numbers with JAX."""

import jax
import numpy

numbers = jax.device_put(numpy.arange(1024, dtype=numpy.int32), jax.devices("gpu")[0])
odd = jax.jit(lambda x: x * 2 + 1)(numbers)
print(numpy.asarray(odd).sum())
