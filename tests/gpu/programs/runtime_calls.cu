// Makes the runtime call that its argument names, after what that needs, and prints the first
// call that fails, with its code.
#include <cstdio>
#include <cstdlib>
#include <cstring>

__global__ void idle() {}
static void CUDART_CB on_host(void *) {}

#define CALL(name, ...)                                \
    if (cudaError_t result = name(__VA_ARGS__)) {      \
        printf("%s=%d\n", #name, result);              \
        exit(0);                                       \
    }
#define WHEN(name) if (!strcmp(argv[1], #name))
#define CASE(name, ...) WHEN(name) CALL(name, __VA_ARGS__)

int main(int, char **argv) {
    alignas(4096) static char host[4096];
    const void *kernel = (const void *)idle;
    void *memory;
    size_t first, second;
    float elapsed;
    cudaStream_t stream;
    cudaEvent_t event;
    cudaGraph_t graph;
    cudaGraphExec_t exec;
    cudaMemPool_t pool;
    cudaLaunchConfig_t launch = {dim3(1), dim3(1)};
    CALL(cudaSetDevice, 0);
    CALL(cudaDeviceGetDefaultMemPool, &pool, 0);

    CASE(cudaLaunchKernel, kernel, dim3(1), dim3(1), nullptr, 0, nullptr);
    CASE(cudaLaunchKernelExC, &launch, kernel, nullptr);
    CASE(cudaLaunchCooperativeKernel, kernel, dim3(1), dim3(1), nullptr, 0, nullptr);
    CASE(cudaLaunchHostFunc, nullptr, on_host, nullptr);
    CASE(cudaMallocPitch, &memory, &first, 64, 4);
    CASE(cudaMallocFromPoolAsync, &memory, 64, pool, nullptr);
    CASE(cudaHostAlloc, &memory, 64, 0);
    CASE(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
    CASE(cudaStreamCreateWithPriority, &stream, 0, 0);
    CASE(cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
    CASE(cudaMemGetInfo, &first, &second);
    CASE(cudaDeviceSynchronize);

    CALL(cudaStreamCreate, &stream);
    CALL(cudaEventCreate, &event);
    CASE(cudaEventRecordWithFlags, event, stream, 0);
    CALL(cudaEventRecord, event, stream);
    CALL(cudaStreamWaitEvent, stream, event, 0);
    CALL(cudaEventSynchronize, event);
    CALL(cudaEventQuery, event);
    CALL(cudaEventElapsedTime, &elapsed, event, event);
    CALL(cudaEventDestroy, event);

    CALL(cudaMalloc, &memory, 64);
    CALL(cudaMemset, memory, 0, 64);
    CALL(cudaMemsetAsync, memory, 0, 64, stream);
    CALL(cudaMemcpy, memory, host, 64, cudaMemcpyHostToDevice);
    CALL(cudaMemcpyAsync, host, memory, 64, cudaMemcpyDefault, stream);
    CALL(cudaFree, memory);
    CALL(cudaMallocAsync, &memory, 64, stream);
    CALL(cudaFreeAsync, memory, stream);
    CALL(cudaMallocHost, &memory, 64);
    CALL(cudaFreeHost, memory);
    CALL(cudaHostRegister, host, sizeof host, 0);
    CALL(cudaHostUnregister, host);

    CALL(cudaStreamBeginCapture, stream, cudaStreamCaptureModeGlobal);
    CALL(cudaStreamEndCapture, stream, &graph);
    CALL(cudaGraphInstantiateWithFlags, &exec, graph, 0);
    CALL(cudaGraphLaunch, exec, stream);
    CALL(cudaStreamSynchronize, stream);
    CALL(cudaStreamQuery, stream);
    CALL(cudaStreamDestroy, stream);
    puts("none failed");
}
