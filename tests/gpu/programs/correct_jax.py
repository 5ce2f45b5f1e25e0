"""Chains JAX's asynchronous dispatches, with uploads between them and a few downloads."""

import jax
import numpy

gpu = jax.devices("gpu")[0]
step = jax.jit(lambda values, offset: (values * 3 + offset.sum()) % 1009)

values = jax.device_put(numpy.arange(4096, dtype=numpy.int32), gpu)
for turn in range(20):
    values = step(values, jax.device_put(numpy.full(64, turn, dtype=numpy.int32), gpu))
    if turn % 5 == 4:
        print(numpy.asarray(values).sum())
