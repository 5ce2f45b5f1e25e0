// Sums the first 1,024 odd numbers with the CUDA runtime.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

__global__ void make_odd(int *numbers) { numbers[threadIdx.x] = numbers[threadIdx.x] * 2 + 1; }

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    std::fprintf(stderr, "%s\n", cudaGetErrorString(status));
    std::exit(1);
}

int main() {
    std::vector<int> host(1024);
    std::iota(host.begin(), host.end(), 0);
    size_t size = host.size() * sizeof(int);
    int *device;
    check(cudaMalloc(&device, size));
    check(cudaMemcpy(device, host.data(), size, cudaMemcpyHostToDevice));
    make_odd<<<1, 1024>>>(device);
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    check(cudaMemcpy(host.data(), device, size, cudaMemcpyDeviceToHost));
    std::printf("%d\n", std::accumulate(host.begin(), host.end(), 0));
}
