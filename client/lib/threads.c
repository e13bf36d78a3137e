/* Helpers claim the parts of one task at a time. The caller claims them too, so it never waits for
 * a helper to wake. A helper polls for a moment after its last part, since the next task of a loop
 * comes sooner than it could be woken. Then it sleeps, and after a longer time it ends. */
#include "client/lib/threads.h"

#include <errno.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>

#define POLL_NS (500 * NS_PER_US)

/* More threads do not make memory faster. */
enum { MAX_THREADS = 12, IDLE_SECONDS = 2 };

static struct crew {
	atomic_bool is_taken;
	/* These two change only while no part is unfinished. */
	void (*work)(void *context, size_t part);
	void *context;
	atomic_size_t n_unclaimed;
	atomic_size_t n_unfinished;

	atomic_size_t n_helpers;
	atomic_size_t n_awake; /* or told to wake */
	sem_t alarm;
} crew;

static size_t n_threads = 1;

bool thread_start(pthread_t *thread, void *(*run)(void *argument), void *argument)
{
	sigset_t all;
	sigset_t callers;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &callers);
	bool ok = !pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &callers, NULL);
	return ok;
}

static void reset_crew(void)
{
	crew = (struct crew){0};
	sem_init(&crew.alarm, false, 0);
}

/* The daemon and its runner poll too, so they are left some cores. */
static void set_up(void)
{
	cpu_set_t cores;

	if (!sched_getaffinity(0, sizeof(cores), &cores))
		n_threads = MAX(MIN(CPU_COUNT(&cores) * 3 / 4, MAX_THREADS), 1);
	reset_crew();
	pthread_atfork(NULL, NULL, reset_crew);
}

size_t threads_count(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, set_up);
	return n_threads;
}

static bool do_part(void)
{
	size_t left = crew.n_unclaimed;

	while (left && !atomic_compare_exchange_weak(&crew.n_unclaimed, &left, left - 1))
		continue;
	if (!left)
		return false;
	crew.work(crew.context, left - 1);
	crew.n_unfinished--;
	return true;
}

static void *help(void *unused);

/* Waking costs the waker some microseconds, so each that wakes calls the next ones. */
static void call_helper(void)
{
	size_t n_awake = crew.n_awake;
	pthread_t thread;

	if (n_awake + 1 >= MIN(crew.n_unclaimed, n_threads) ||
	    !atomic_compare_exchange_strong(&crew.n_awake, &n_awake, n_awake + 1))
		return;
	sem_post(&crew.alarm);
	if (n_awake < crew.n_helpers)
		return;
	crew.n_helpers++;
	if (thread_start(&thread, help, NULL))
		pthread_detach(thread);
	else
		crew.n_helpers--;
}

static bool await_call(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += IDLE_SECONDS;
	return !sem_clockwait(&crew.alarm, CLOCK_MONOTONIC, &deadline) || errno == EINTR;
}

static void *help(UNUSED void *unused)
{
	while (await_call()) {
		call_helper();
		call_helper();
		for (uint64_t worked_at = monotonic_ns(); monotonic_ns() - worked_at < POLL_NS;)
			if (do_part())
				worked_at = monotonic_ns();
			else
				sched_yield();
		crew.n_awake--;
	}
	crew.n_helpers--;
	return NULL;
}

void threads_share(size_t n_parts, void (*work)(void *context, size_t part), void *context)
{
	if (n_parts < 2 || threads_count() < 2 || atomic_exchange(&crew.is_taken, true)) {
		for (size_t part = 0; part < n_parts; part++)
			work(context, part);
		return;
	}
	crew.work = work;
	crew.context = context;
	crew.n_unfinished = n_parts;
	crew.n_unclaimed = n_parts;
	call_helper();
	while (do_part())
		continue;
	while (crew.n_unfinished)
		sched_yield();
	crew.is_taken = false;
}
