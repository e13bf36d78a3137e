/* The library's own threads. They take no signals, which stay the calling program's. */
#pragma once

#include <pthread.h>

#include "base/base.h"

bool thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument);

/* How many threads threads_share() may use, the caller's included. */
size_t threads_count(void);
/* Calls `work` once for each part, here and on helper threads, and returns when all are done. */
void threads_share(size_t n_parts, void (*work)(void *context, size_t part), void *context);
