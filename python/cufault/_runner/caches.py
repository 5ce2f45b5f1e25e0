"""The memory that array libraries keep for reuse."""

from __future__ import annotations

import sys


def empty() -> None:
    """Gives it back to the driver. A block that still held one run's right answer would hide a
    race in the next."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch is not None and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
        # Pinned memory, which has no public call.
        getattr(torch._C, "_host_emptyCache", lambda: None)()
    if cupy is not None:
        cupy.get_default_pinned_memory_pool().free_all_blocks()
        pool = cupy.get_default_memory_pool()
        if pool.total_bytes():
            pool.free_all_blocks()
