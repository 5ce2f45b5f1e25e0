// Times cuEventQuery on finished events. For each line "DOOR THREADS CALLS" of its input it prints
// the CPU nanoseconds that a call took. DOOR is dlsym or cuGetProcAddress; CALLS is per thread.
// With 0 threads it prints 1 if that door gave the driver's own pointer, and else 0.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void *driver, *context;
static int (*query)(void *event);
static long calls;
static pthread_barrier_t ready;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "event_queries: %s failed\n", what);
    exit(1);
}

#define CALL(name, types, ...) \
    require(((int(*) types)dlsym(driver, #name))(__VA_ARGS__) == 0, #name)

// CPU time, so that more threads than cores don't count each other's turns.
static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static void *time_queries(void *spent) {
    void *event;
    CALL(cuCtxSetCurrent, (void *), context);
    CALL(cuEventCreate, (void **, unsigned), &event, 0);
    CALL(cuEventRecord, (void *, void *), event, NULL);
    CALL(cuEventSynchronize, (void *), event);
    pthread_barrier_wait(&ready);
    int failures = 0;
    double start = nanoseconds();
    for (long left = calls; left > 0; left--) failures |= query(event);
    *(double *)spent = nanoseconds() - start;
    require(failures == 0, "cuEventQuery");
    return NULL;
}

static double time_on(int count) {
    pthread_t threads[count];
    double spent[count], total = 0;
    pthread_barrier_init(&ready, NULL, count);
    for (int i = 0; i < count; i++)
        require(pthread_create(&threads[i], NULL, time_queries, &spent[i]) == 0, "pthread_create");
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL), total += spent[i];
    pthread_barrier_destroy(&ready);
    return total / count / calls;
}

static int is_the_drivers(void *function) {
    Dl_info place;
    return dladdr(function, &place) && strstr(place.dli_fname, "libcuda.so");
}

int main(void) {
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    require(driver != NULL, "loading libcuda.so.1");
    CALL(cuInit, (unsigned), 0);
    CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, 0);

    char door[32];
    int threads;
    while (scanf("%31s %d %ld", door, &threads, &calls) == 3) {
        if (strcmp(door, "dlsym") == 0)
            query = dlsym(driver, "cuEventQuery");
        else
            CALL(cuGetProcAddress_v2, (char *, void *, int, long, int *), "cuEventQuery", &query,
                 12000, 0, NULL);
        printf("%f\n", threads ? time_on(threads) : is_the_drivers(query));
        fflush(stdout);
    }
    return 0;
}
