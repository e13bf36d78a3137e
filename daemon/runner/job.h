/* One run inside the runner, and what all runs share. */
#pragma once

#include "daemon/ipc/link.h"
#include "daemon/ipc/outcome.h"
#include "daemon/runner/keep.h"
#include "daemon/runner/modules.h"
#include "daemon/runner/pack.h"
#include "daemon/runner/regions.h"

/* One open device, through whichever backend opened it. */
struct executor {
	struct context *context;
	struct link *link;
	struct modules modules;
	struct pool pool;
	struct transfer transfer;
	struct regions regions;
	struct packs packs;
	struct keep keep;
	struct memory *step; /* where the device notes the step that it is in */
};

/* A plan that the daemon has sent, and what it lets its runs do. */
struct loaded_plan {
	size_t n_holders;
	struct bytes encoded;
	struct plan plan;
	uint64_t pack_bytes;
	/* It only enqueues a few commands, so starting it keeps nothing else waiting. */
	bool is_brief;
	/* It needs no memory but a small pack's and read-only buffers. */
	bool is_self_contained;
	/* It is one launch on kept buffers, and needs nothing else of the device. */
	bool is_chainable;
	bool keeps;
	bool has_images;      /* freeing them waits for the device */
	bool works_in_region; /* on a device region's own bytes, so it must never run twice */
	bool exposes_pack;
	uint64_t kind; /* a hash of its kernels and sizes, by which its time is foreseen */
};

/* Where one of a job's buffers lies. */
struct placed_buffer {
	struct slice slice;
	struct block *block; /* NULL for one in the pack, a second name, or a view in place */
	bool is_uploaded;    /* ahead of the job */
	bool is_stored;      /* eagerly */
	/* What a user's kernel gets if it might write to a read-only buffer; see readonly.h. */
	struct slice protected;
	struct block *stand_in;
	bool is_copied; /* into that */
};

enum job_state { JOB_WAITING, JOB_COMPUTING, JOB_COMPUTED, JOB_DOWNLOADING };

struct job {
	struct executor *executor;
	struct loaded_plan *loaded;
	const struct plan *plan;
	struct plan_run run;
	struct bytes message; /* that a large run points into */
	struct arena arena;
	char *data; /* the plan's, with this run's values */

	struct loaded_program **kernels;
	uint32_t flags; /* of their programs */
	struct placed_buffer *buffers;
	bool is_placed;
	struct pack *pack;
	struct guard guard;
	struct backups backups;
	struct slice *bindings;
	struct placed_image *images;        /* a list; see textures.h */
	struct placed_image **bound_images; /* for each binding, if there are any */
	uint64_t *rounds;                   /* of the loops around the command at hand */
	bool has_run_user_code;

	/* The pipeline's. */
	enum job_state state;
	bool is_started; /* its ticket */
	bool is_first;   /* it started on an idle device */
	bool has_tried_prefetch;
	bool is_checked; /* for overruns */
	bool has_failed;
	bool is_barrier; /* nothing may start behind it */
	bool has_downloads;
	bool is_repeatable;
	bool is_chained;
	bool has_tried_chain;
	size_t zones;      /* which of the pipeline's it has */
	size_t batch_size; /* for the first job of a batch; else 0 */
	uint64_t fence;    /* that it waits for, or 0 */
	uint64_t expected_ns;
	uint64_t started_at;
	struct job *prev, *next;

	struct outcome outcome; /* its spans are set last, to these */
	struct bytes outputs;
	struct bytes times;
	struct bytes passes;
	struct bytes printed;
};

bool executor_init(struct executor *executor, struct context *context, struct link *link,
                   struct error *err);

/* Takes over `encoded`, in which the plan is `body`. The caller is its first holder. */
struct loaded_plan *plan_load(const struct executor *executor, struct bytes encoded,
                              struct span body);
/* Takes NULL. */
void plan_release(struct loaded_plan *loaded);

/* For the message that has just come. */
struct job *job_create(struct executor *executor, struct loaded_plan *loaded, struct span body);
/* Its buffers must have been released. */
void job_free(struct job *job);
/* Adds what its kernels have printed to its outcome, or drops that. It waits for the device. */
void job_take_printed(struct job *job, bool keeps);
/* Loads its programs, or resets their variables. */
bool job_prepare_kernels(struct job *job, struct error *err);
