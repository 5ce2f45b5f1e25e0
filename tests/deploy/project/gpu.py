"""A tiny library on the driver API, for a project that has nothing of cufault's in it."""

from ctypes import CDLL, byref, c_size_t, c_uint, c_void_p

cuda = CDLL("libcuda.so.1")


def check(code):
    if code != 0:
        raise RuntimeError(f"CUDA error {code}")


class Counter:
    """A number on the device, with a stream of its own and a pinned copy."""

    def __init__(self):
        context, self.stream, self.device, self.host = (c_void_p() for _ in range(4))
        check(cuda.cuInit(0))
        check(cuda.cuDevicePrimaryCtxRetain(byref(context), 0))
        check(cuda.cuCtxSetCurrent(context))
        check(cuda.cuStreamCreate(byref(self.stream), 1))
        check(cuda.cuMemAlloc_v2(byref(self.device), c_size_t(4)))
        check(cuda.cuMemAllocHost_v2(byref(self.host), c_size_t(4)))
        c_uint.from_address(self.host.value).value = 0

    def set(self, value):
        check(cuda.cuMemsetD32Async(self.device, value, c_size_t(1), self.stream))

    def get(self):
        check(cuda.cuMemcpyDtoHAsync_v2(self.host, self.device, c_size_t(4), self.stream))
        check(cuda.cuStreamSynchronize(self.stream))
        return c_uint.from_address(self.host.value).value

    def flush(self):
        check(cuda.cuStreamSynchronize(self.stream))
