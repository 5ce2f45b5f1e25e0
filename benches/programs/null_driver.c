// A libcuda.so.1 whose calls do nothing, so that the shim's own cost is all there is to time.

static char handle;

int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return *context = &handle, 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuCtxGetCurrent(void **context) { return *context = &handle, 0; }
int cuEventCreate(void **event, unsigned flags) { return *event = &handle, 0; }
int cuEventRecord(void *event, void *stream) { return 0; }
int cuEventSynchronize(void *event) { return 0; }
int cuEventQuery(void *event) { return 0; }

// Only the timed call is looked up this way. Linked with -Bsymbolic, as the real driver is.
int cuGetProcAddress_v2(const char *name, void **function, int version, long flags, int *status) {
    *function = __builtin_strcmp(name, "cuEventQuery") == 0 ? cuEventQuery : 0;
    if (status) *status = *function == 0;
    return 0;
}
