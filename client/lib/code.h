/* A kernel whose files have been read. It never changes, and belongs to no connection. */
#pragma once

#include <stdatomic.h>

#include "base/json.h"
#include "client/lib/gpud.h"

struct gpud_code {
	atomic_size_t n_holders;
	uint64_t number; /* that no other has */
	cJSON *text;     /* the keys that `hold` takes */
	cJSON *settings; /* the others */
	size_t size;
};

/* Takes over the kernel's keys. `size` is about what they take. */
struct gpud_code *code_create(cJSON *kernel, size_t size);
struct gpud_code *code_hold(struct gpud_code *code);
/* An object with references to its `text`. */
cJSON *code_refer_to_text(const struct gpud_code *code);
/* Adds its keys to a kernel: by the handle's name if there is one, and else in full. The code must
 * outlive the kernel. */
void code_add_to(const struct gpud_code *code, cJSON *kernel, const char *handle);
