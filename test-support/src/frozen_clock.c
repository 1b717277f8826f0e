/*
 * Preloaded into a server, answers its questions about the wall clock from the file named by
 * COUNTERSTORE_CLOCK_FILE, which holds one native 64-bit count of Unix milliseconds.
 *
 * Other clocks go straight to the kernel. Finding the real functions with dlsym would allocate,
 * and jemalloc reads a clock while it allocates.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const int64_t *frozen_millis;

__attribute__((constructor)) static void map_clock_file(void) {
    const char *path = getenv("COUNTERSTORE_CLOCK_FILE");
    int file = path ? open(path, O_RDONLY) : -1;
    void *page = mmap(NULL, sizeof *frozen_millis, PROT_READ, MAP_SHARED, file, 0);
    if (page == MAP_FAILED) abort();
    close(file);
    frozen_millis = page;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int is_wall_clock = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
    if (!is_wall_clock || !frozen_millis) return syscall(SYS_clock_gettime, clock, now);
    int64_t millis = __atomic_load_n(frozen_millis, __ATOMIC_SEQ_CST);
    now->tv_sec = millis / 1000;
    now->tv_nsec = millis % 1000 * 1000000;
    return 0;
}

int gettimeofday(struct timeval *now, void *zone) {
    (void)zone;
    struct timespec precise;
    clock_gettime(CLOCK_REALTIME, &precise);
    if (now) {
        now->tv_sec = precise.tv_sec;
        now->tv_usec = precise.tv_nsec / 1000;
    }
    return 0;
}

time_t time(time_t *now) {
    struct timespec precise;
    clock_gettime(CLOCK_REALTIME, &precise);
    if (now) *now = precise.tv_sec;
    return precise.tv_sec;
}
