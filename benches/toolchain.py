"""Builds the C programs that the benchmarks and tests/gpu run, and finds CUPTI for them."""

from __future__ import annotations

import os
import re
import shutil
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ROOT / "benches" / "programs"


def build(source: Path, output: Path, *flags: str) -> Path:
    """Compiles one file: CUDA with nvcc, for this machine's GPU, and C with cc."""
    command = ["nvcc", "-arch=native"] if source.suffix == ".cu" else ["cc", "-O2", "-pthread"]
    if shutil.which(command[0]) is None:
        raise FileNotFoundError(f"{source.name} needs {command[0]}, which is not on PATH")
    subprocess.run([*command, source, "-o", output, *flags], check=True, timeout=120)
    return output


def cupti_library() -> Path:
    """CUPTI from pip if it is there, since PyTorch loads that one, and else the toolkit's."""
    found = [file for path in sys.path for file in Path(path).glob("nvidia/*/lib/libcupti.so.*")]
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    found += [*toolkit.glob("lib64/libcupti.so"), *toolkit.glob("extras/CUPTI/lib64/libcupti.so")]
    if not found:
        raise FileNotFoundError("no CUPTI: `pip install nvidia-cuda-cupti`, or set CUDA_HOME")
    return found[0]


class CuptiCounter:
    """Counts the driver calls of the processes that run in `environment`, as CUPTI sees them."""

    # A `struct row` of cupti_counter.c.
    ROW = struct.Struct("Q120s")

    def __init__(self, folder: Path) -> None:
        self._table = folder / "cupti-counts"
        source = PROGRAMS / "cupti_counter.c"
        library = build(source, folder / "cupti_counter.so", "-shared", "-fPIC", "-ldl")
        self.environment = {
            "CUDA_INJECTION64_PATH": str(library),
            "CUPTI_COUNTER_LIBRARY": str(cupti_library()),
            "CUPTI_COUNTER_TABLE": str(self._table),
        }

    def counts(self) -> Counter[str]:
        """The calls so far, by base name."""
        counts: Counter[str] = Counter()
        for count, name in self.ROW.iter_unpack(self._table.read_bytes()):
            if count:
                counts[re.sub(r"(_v\d+)?(_ptsz|_ptds)?$", "", name.rstrip(b"\0").decode())] += count
        return counts
