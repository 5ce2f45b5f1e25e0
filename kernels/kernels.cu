// The kernels that cufault and its scenarios launch. Each is right for any grid.
// The simulated driver has a host twin of each. After a change, run `cargo xtask regenerate`.

typedef unsigned int u32;
typedef unsigned long long u64;

static __device__ u64 now_ns() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

static __device__ u64 thread_count() {
    return (u64)gridDim.x * gridDim.y * gridDim.z * blockDim.x * blockDim.y * blockDim.z;
}

static __device__ u64 thread_rank() {
    u64 block = ((u64)blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    u64 thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    return block * blockDim.x * blockDim.y * blockDim.z + thread;
}

// One thread does the waiting, or a grid too large for the device would wait once per wave.
extern "C" __global__ void cufault_sleep(u64 nanoseconds) {
    if (thread_rank() != 0) return;
    u64 start = now_ns();
    while (now_ns() - start < nanoseconds) {
    }
}

extern "C" __global__ void cufault_latch(volatile u32* flag, u64 timeout_ns) {
    if (thread_rank() != 0) return;
    u64 start = now_ns();
    while (*flag == 0 && now_ns() - start < timeout_ns) {
    }
}

extern "C" __global__ void cufault_fill(u32* dst, u32 value, u64 count) {
#pragma unroll 1
    for (u64 i = thread_rank(); i < count; i += thread_count()) dst[i] = value;
}

extern "C" __global__ void cufault_add(u32* dst, const u32* a, const u32* b, u64 count) {
#pragma unroll 1
    for (u64 i = thread_rank(); i < count; i += thread_count()) dst[i] = a[i] + b[i];
}

extern "C" __global__ void cufault_trap() { __trap(); }

extern "C" __global__ void cufault_fail_assert() {
    if (thread_rank() == 0) assert(!"cufault_fail_assert was launched");
}
