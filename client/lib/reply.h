/* A reply from the inside. */
#pragma once

#define uthash_fatal(message) abort() /* as allocate() does, and not exit() */
#include <uthash.h>

#include "base/json.h"
#include "client/lib/gpud.h"
#include "protocol/rpc_error.h"

/* Who gets a reply when it comes. `outputs` are those of a run that was sent as a frame. With no
 * function, the reply is dropped. */
struct receiver {
	void (*take)(void *context, struct gpud_reply *reply, struct span outputs);
	void *context;
};

/* It is made with its request, and belongs to the connection until it has come. */
struct gpud_reply {
	uint64_t id;
	/* Once it has come, it has one of these or both. Each is made from the other on demand. */
	char *line;
	cJSON *json;
	bool has_failed;
	int fd;             /* that came with it, or -1 */
	struct bytes texts; /* that gpud_reply_json() has handed out, as char * */

	struct receiver receiver;
	bool is_framed;
	bool brings_descriptor;
	bool is_discarded;
	bool is_promised;               /* to the library's caller, who takes it by its id */
	uint64_t error;                 /* its number among the errors from the daemon, or 0 */
	struct gpud_reply *prev, *next; /* among the errors that the caller has yet to take */
	UT_hash_handle hh;
};

struct gpud_reply *reply_create(void);
/* Makes it a failure, whatever it was. */
void reply_fail(struct gpud_reply *reply, const struct error *err);
/* These three make one that no request stands behind. The second takes over the tree. */
struct gpud_reply *reply_refuse(const struct error *err);
struct gpud_reply *reply_with_result(cJSON *result);
struct gpud_reply *reply_copy(const struct gpud_reply *reply);

cJSON *reply_tree(const struct gpud_reply *reply);
/* The same for a caller that changes it. */
cJSON *reply_edit(struct gpud_reply *reply);

static inline bool reply_failed_as(const struct gpud_reply *reply, enum error_kind kind)
{
	return reply->has_failed && rpc_error_kind(json_get(reply->json, "error")) == kind;
}
