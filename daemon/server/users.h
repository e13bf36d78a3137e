/* What each user holds of the daemon, against the limits that apply to one user. */
#pragma once

#include <sys/types.h>

#include "protocol/error.h"
#include "protocol/limits.h"

enum holding { HOLDING_DESCRIPTORS, HOLDING_PINNED_BYTES, HOLDING_KEPT_BYTES, N_HOLDINGS };

struct user {
	uid_t uid;
	const struct limits *limits;
	uint64_t holdings[N_HOLDINGS];
	struct user *next;
};

/* Also the name of its limit. */
const char *holding_name(enum holding holding);

/* A user stays in the list once added. */
struct user *users_get(struct user **users, uid_t uid, const struct limits *limits);
void users_free(struct user *users);

bool user_take(struct user *user, enum holding holding, uint64_t amount, struct error *err);
void user_give_back(struct user *user, enum holding holding, uint64_t amount);
