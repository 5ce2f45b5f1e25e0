// Counts driver calls with a CUPTI callback. The driver loads it from CUDA_INJECTION64_PATH.
// The counts live in a mapped file, so calls made during exit are in them too.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DRIVER_DOMAIN = 1, ON_ENTRY = 0, ROWS = 4096 };

// The start of what CUPTI hands to a callback of the driver domain.
struct call {
    int site;
    const char *name;
};

struct row {
    uint64_t count;
    char name[120];
};

static void count(void *table, int domain, uint32_t id, const struct call *call) {
    if (domain != DRIVER_DOMAIN || call->site != ON_ENTRY || id >= ROWS) return;
    struct row *row = (struct row *)table + id;
    if (__atomic_fetch_add(&row->count, 1, __ATOMIC_RELAXED) == 0)
        strncpy(row->name, call->name, sizeof row->name - 1);
}

static void require(int holds, const char *step) {
    if (holds) return;
    fprintf(stderr, "cupti_counter: could not %s\n", step);
    _exit(70);
}

int InitializeInjection(void) {
    const char *library = getenv("CUPTI_COUNTER_LIBRARY"), *path = getenv("CUPTI_COUNTER_TABLE");
    require(library && path, "read CUPTI_COUNTER_LIBRARY and CUPTI_COUNTER_TABLE");

    size_t size = ROWS * sizeof(struct row);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    require(file >= 0 && ftruncate(file, size) == 0, "create the table");
    void *table = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(table != MAP_FAILED, "map the table");
    close(file);

    void *cupti = dlopen(library, RTLD_NOW), *subscriber;
    require(cupti != NULL, "load CUPTI");
    int (*subscribe)(void **, void *, void *) = dlsym(cupti, "cuptiSubscribe");
    int (*enable)(uint32_t, void *, int) = dlsym(cupti, "cuptiEnableDomain");
    require(subscribe && subscribe(&subscriber, count, table) == 0, "subscribe");
    require(enable && enable(1, subscriber, DRIVER_DOMAIN) == 0, "enable the driver's callbacks");
    return 1;
}
