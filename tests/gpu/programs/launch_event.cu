// Waits for an event that a launch's attribute records.
#include <cstdio>

__global__ void idle() {}

int main() {
    cudaEvent_t event;
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaLaunchAttribute attribute = {cudaLaunchAttributeLaunchCompletionEvent};
    attribute.val.launchCompletionEvent.event = event;
    cudaLaunchConfig_t launch = {dim3(1), dim3(1), 0, nullptr, &attribute, 1};
    if (cudaLaunchKernelEx(&launch, idle) || cudaEventSynchronize(event)) return 1;
    puts("finished");
}
