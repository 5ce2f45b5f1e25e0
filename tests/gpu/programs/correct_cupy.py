"""Hands arrays between two CuPy streams through events, and downloads to pinned memory."""

import cupy
import cupyx

producer, consumer = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
host = cupyx.zeros_pinned(4096, dtype="int64")

for value in range(20):
    with producer:
        made = cupy.arange(4096) * value
    consumer.wait_event(producer.record())
    with consumer:
        (made * made % 1009).get(out=host, blocking=False)
    consumer.record().synchronize()
    print(host.sum())
