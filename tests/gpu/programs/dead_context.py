"""Launches a kernel, syncs its stream, and prints what each of many calls then answers.

Usage: dead_context.py PTX harmless|illegal-address|trap|assert
"""

import ctypes
import json
import sys
from pathlib import Path

from cuda.bindings import driver as cu

SIZE = 2 << 20
answers = {}


def must(result):
    status, *outputs = result
    assert status == cu.CUresult.CUDA_SUCCESS, status
    return outputs[0] if outputs else None


def ask(name, *args, when=""):
    answers[f"{name} {when}".strip()] = getattr(cu, name)(*args)[0].name


def fill_arguments(address):
    return (address, 7, 1), (ctypes.c_void_p, ctypes.c_uint32, ctypes.c_uint64)


must(cu.cuInit(0))
device = must(cu.cuDeviceGet(0))
context = must(cu.cuDevicePrimaryCtxRetain(device))
must(cu.cuCtxSetCurrent(context))
ptx = Path(sys.argv[1]).read_bytes() + b"\0"
module = must(cu.cuModuleLoadData(ptx))
fill = must(cu.cuModuleGetFunction(module, b"cufault_fill"))
stream, idle = (must(cu.cuStreamCreate(1)) for _ in range(2))
event = must(cu.cuEventCreate(0))
memory = must(cu.cuMemAlloc(SIZE))
pinned = must(cu.cuMemHostAlloc(SIZE, 0))
pool = must(cu.cuDeviceGetDefaultMemPool(device))
graph = must(cu.cuGraphCreate(0))
must(cu.cuGraphAddEmptyNode(graph, None, 0))
executable = must(cu.cuGraphInstantiate(graph, 0))
reserved = must(cu.cuMemAddressReserve(SIZE, 0, 0, 0))
must(cu.cuEventRecord(event, stream))
must(cu.cuEventSynchronize(event))

name, arguments = {
    "harmless": (b"cufault_fill", fill_arguments(int(memory))),
    "illegal-address": (b"cufault_fill", fill_arguments(16)),
    "trap": (b"cufault_trap", 0),
    "assert": (b"cufault_fail_assert", 0),
}[sys.argv[2]]
kernel = must(cu.cuModuleGetFunction(module, name))
must(cu.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0))
ask("cuStreamSynchronize", stream)

ask("cuInit", 0)
ask("cuDriverGetVersion")
ask("cuGetErrorName", cu.CUresult.CUDA_ERROR_ILLEGAL_ADDRESS)
ask("cuDeviceGetCount")
ask("cuDeviceGetName", 64, device)
ask("cuDeviceTotalMem", device)
ask("cuDeviceGetAttribute", cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_WARP_SIZE, device)
ask("cuDeviceGetDefaultMemPool", device)
ask("cuDevicePrimaryCtxGetState", device)

ask("cuCtxGetCurrent")
ask("cuCtxSetCurrent", context)
ask("cuCtxPushCurrent", context)
ask("cuCtxPopCurrent")
ask("cuCtxGetDevice")
ask("cuCtxGetFlags")
ask("cuCtxGetApiVersion", context)
ask("cuCtxGetLimit", cu.CUlimit.CU_LIMIT_STACK_SIZE)
ask("cuCtxGetStreamPriorityRange")
ask("cuCtxSynchronize")

ask("cuStreamCreate", 1)
ask("cuStreamQuery", idle)
ask("cuStreamSynchronize", idle, when="of an idle stream")
ask("cuStreamGetFlags", idle)
ask("cuStreamGetId", idle)
ask("cuStreamGetCtx", idle)
ask("cuStreamIsCapturing", idle)
ask("cuStreamWaitEvent", idle, event, 0)
ask("cuEventCreate", 0)
ask("cuEventQuery", event)
ask("cuEventSynchronize", event)
ask("cuEventElapsedTime", event, event)
ask("cuEventRecord", event, idle)

ask("cuMemGetInfo")
ask("cuMemAlloc", SIZE)
ask("cuMemHostAlloc", SIZE, 0)
ask("cuMemAllocAsync", SIZE, idle)
ask("cuMemPoolTrimTo", pool, 0)
ask("cuMemGetAddressRange", memory)
ask("cuPointerGetAttribute", cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory)
ask("cuIpcGetMemHandle", memory)
ask("cuMemcpyDtoH", pinned, memory, 16)
ask("cuMemcpyHtoDAsync", memory, pinned, 16, idle)
ask("cuMemsetD8", memory, 0, 16)
ask("cuMemAddressReserve", SIZE, 0, 0, 0)

ask("cuModuleLoadData", ptx)
ask("cuModuleGetFunction", module, b"cufault_add")
ask("cuFuncGetAttribute", cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS, fill)
ask("cuOccupancyMaxActiveBlocksPerMultiprocessor", fill, 32, 0)
ask("cuLaunchKernel", fill, 1, 1, 1, 1, 1, 1, 0, idle, fill_arguments(int(memory)), 0)
ask("cuGraphCreate", 0)
ask("cuGraphAddEmptyNode", graph, None, 0)
ask("cuGraphInstantiate", graph, 0)
ask("cuGraphLaunch", executable, idle)

ask("cuGraphExecDestroy", executable)
ask("cuGraphDestroy", graph)
ask("cuModuleUnload", module)
ask("cuMemAddressFree", reserved, SIZE)
ask("cuMemFreeHost", pinned)
ask("cuMemFree", memory)
ask("cuEventDestroy", event)
ask("cuStreamDestroy", idle)
ask("cuDevicePrimaryCtxRelease", device)
ask("cuDevicePrimaryCtxRetain", device, when="after the release")
ask("cuMemAlloc", SIZE, when="after the release")
print(json.dumps(answers))
