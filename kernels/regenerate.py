"""Compiles kernels.cu to kernels.ptx with NVRTC from PyPI. Needs no GPU and no toolkit."""

import ctypes
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

# A driver refuses PTX from a newer compiler than its own, so use the oldest CUDA that we support.
NVRTC = "nvidia-cuda-nvrtc-cu11==11.8.89"
TARGET = b"--gpu-architecture=compute_52"


def text_of(nvrtc: ctypes.CDLL, program: ctypes.c_void_p, part: str) -> str:
    """Reads the `ProgramLog` or the `PTX` of a compiled program."""
    size = ctypes.c_size_t()
    nvrtc[f"nvrtcGet{part}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    nvrtc[f"nvrtcGet{part}"](program, text)
    return text.value.decode()


def compile_ptx(libraries: Path, source: bytes) -> str:
    """Returns the PTX of `source`, without the compiler's banner."""
    # NVRTC opens its builtins by name, which works once they are loaded.
    ctypes.CDLL(str(next(libraries.glob("libnvrtc-builtins.so.*"))))
    nvrtc = ctypes.CDLL(str(next(libraries.glob("libnvrtc.so.*"))))
    program = ctypes.c_void_p()
    if nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernels.cu", 0, None, None):
        sys.exit("NVRTC could not create a program")
    if nvrtc.nvrtcCompileProgram(program, 1, (ctypes.c_char_p * 1)(TARGET)):
        sys.exit(text_of(nvrtc, program, "ProgramLog"))
    ptx = text_of(nvrtc, program, "PTX")
    return ptx[ptx.index(".version") :].rstrip() + "\n"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        install = ["pip", "install", "--quiet", "--no-deps", "--target", folder, NVRTC]
        subprocess.run([sys.executable, "-m", *install], check=True)
        libraries = Path(folder, "nvidia", "cuda_nvrtc", "lib")
        ptx = compile_ptx(libraries, (HERE / "kernels.cu").read_bytes())
    banner = "// Generated from kernels.cu by `cargo xtask regenerate`. Do not edit.\n\n"
    (HERE / "kernels.ptx").write_text(banner + ptx)


if __name__ == "__main__":
    main()
