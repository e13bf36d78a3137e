/* Who decides about a run that was sent to a runner ahead of its turn. Its ticket goes
 *
 *   offered -> started -> committed      or, in a batch with other runs,
 *   offered -> started -> batched -> committed
 *
 * The runner makes those moves, and commits before it writes any output. A run that works in
 * a device region goes from offered straight to committed. Until then the daemon can
 * take the ticket back. Each move is one atomic operation, so only one side wins. A run that had
 * not started can thus be cancelled for free, and one that had not committed can be sent again. */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>

#include "base/base.h"

enum { WINDOW_SIZE = 128, WINDOW_PAGE = 4096 };

enum ticket_state { TICKET_OFFERED, TICKET_STARTED, TICKET_BATCHED, TICKET_COMMITTED, TICKET_VOID };

#define NO_STEP UINT32_MAX

/* Lives in the link's shared memory. Tickets are never zero, and those in use differ in slot. */
struct window { /* NOLINT(clang-analyzer-optin.performance.Padding): see `step` */
	_Atomic uint64_t slots[WINDOW_SIZE];
	_Atomic uint64_t bytes_moved; /* to and from regions, by the run that is first */
	/* From when that run's timeout counts, by monotonic_ns(). It is UINT64_MAX while the driver
	 * compiles or the runner waits for memory, and is moved forward afterwards. */
	_Atomic uint64_t timed_from;
	/* The step that the device is in, or NO_STEP. The device writes it, so it has its own page.
	 */
	alignas(WINDOW_PAGE) _Atomic uint32_t step;
};

static inline uint64_t ticket_in_state(uint64_t ticket, enum ticket_state state)
{
	return ticket * (TICKET_VOID + 1) + state;
}

static inline void window_offer(struct window *window, uint64_t ticket)
{
	atomic_store(&window->slots[ticket % WINDOW_SIZE], ticket_in_state(ticket, TICKET_OFFERED));
}

static inline bool window_has(struct window *window, uint64_t ticket, enum ticket_state state)
{
	return atomic_load(&window->slots[ticket % WINDOW_SIZE]) == ticket_in_state(ticket, state);
}

/* Returns false if the ticket was in another state. */
static inline bool window_move(struct window *window, uint64_t ticket, enum ticket_state from,
                               enum ticket_state to)
{
	uint64_t expected = ticket_in_state(ticket, from);

	return atomic_compare_exchange_strong(&window->slots[ticket % WINDOW_SIZE], &expected,
	                                      ticket_in_state(ticket, to));
}

/* Voids a ticket, and returns the state that it had. Nonsense counts as committed. */
static inline enum ticket_state window_revoke(struct window *window, uint64_t ticket)
{
	uint64_t state = atomic_exchange(&window->slots[ticket % WINDOW_SIZE], 0) -
	                 ticket_in_state(ticket, 0);

	return MIN(state, TICKET_COMMITTED);
}
