#include "daemon/server/users.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static const struct {
	const char *name;
	size_t limit;
	enum error_kind kind;
	const char *remedy;
} holdings[N_HOLDINGS] = {
#define HOLDING(field, kind, remedy)                                 \
	{                                                            \
#field, offsetof(struct limits, field), kind, remedy \
	}
        [HOLDING_DESCRIPTORS] = HOLDING(descriptors, ERR_LIMIT, "detach some regions"),
        [HOLDING_PINNED_BYTES] =
                HOLDING(pinned_bytes, ERR_LIMIT, "detach some, or leave this one unsealed"),
        [HOLDING_KEPT_BYTES] = HOLDING(kept_bytes, ERR_LIMIT, "release some buffers"),
#undef HOLDING
};

const char *holding_name(enum holding holding)
{
	return holdings[holding].name;
}

struct user *users_get(struct user **users, uid_t uid, const struct limits *limits)
{
	struct user *user;

	LL_SEARCH_SCALAR(*users, user, uid, uid);
	if (!user) {
		user = allocate(sizeof(*user));
		*user = (struct user){uid, .limits = limits};
		LL_APPEND(*users, user);
	}
	return user;
}

void users_free(struct user *users)
{
	struct user *user;
	struct user *next;

	LL_FOREACH_SAFE(users, user, next)
	free(user);
}

bool user_take(struct user *user, enum holding holding, uint64_t amount, struct error *err)
{
	uint64_t held = user->holdings[holding];
	uint64_t limit;

	memcpy(&limit, (const char *)user->limits + holdings[holding].limit, sizeof(limit));
	if (amount > limit - held)
		return error_set(err, holdings[holding].kind,
		                 "you have %" PRIu64 " and ask for %" PRIu64
		                 " more, but the limit `%s` is %" PRIu64 "; %s",
		                 held, amount, holdings[holding].name, limit,
		                 holdings[holding].remedy);
	user->holdings[holding] += amount;
	return true;
}

void user_give_back(struct user *user, enum holding holding, uint64_t amount)
{
	user->holdings[holding] -= amount;
}
