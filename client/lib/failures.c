#include "client/lib/failures.h"

#include <stdlib.h>
#include <utlist.h>

struct writer {
	uint64_t number;
	UT_hash_handle hh;
	char key[];
};

static bool lists_name(const cJSON *names, const char *name)
{
	const cJSON *item;

	cJSON_ArrayForEach (item, names)
		if (cJSON_IsString(item) && !strcmp(item->valuestring, name))
			return true;
	return false;
}

/* From here on, USE_WRITES stands for all that the job has left unwritten. */
void failures_add(struct failures *failures, struct failure *failure,
                  const struct gpud_reply *reply)
{
	const cJSON *data = json_get(json_get(reply_tree(reply), "error"), "data");
	bool daemon_knows = json_get(data, "job") && !json_get(data, "all_unwritten");
	bool has_any = failure->is_unparsed;

	for (size_t i = 0; i < failure->uses->count; i++) {
		struct use *use = &failure->uses->list[i];

		if ((use->access & USE_STRAY && failure->is_unparsed) ||
		    (use->access & USE_MAY_WRITE &&
		     (!daemon_knows || lists_name(json_get(data, "unwritten"), use->name))))
			use->access |= USE_WRITES;
		has_any |= use->access & USE_WRITES;
	}
	if (!has_any)
		return;
	failure->reply = reply;
	DL_APPEND(failures->list, failure);
}

void failures_remove(struct failures *failures, struct failure *failure)
{
	if (failure->reply)
		DL_DELETE(failures->list, failure);
	failure->reply = NULL;
}

/* A file and a kept buffer may have the same name. */
static char *key_of(const struct use *use)
{
	return string_format("%d%s", use->kind, use->name);
}

static struct writer *find_writer(const struct failures *failures, const struct use *use)
{
	struct writer *writer = NULL;

	if (failures->writers) {
		char *key = key_of(use);

		HASH_FIND_STR(failures->writers, key, writer);
		free(key);
	}
	return writer;
}

static void note_writer(struct failures *failures, const struct use *use, uint64_t number)
{
	struct writer *writer = find_writer(failures, use);

	if (!writer) {
		char *key = key_of(use);
		size_t length = strlen(key);

		writer = allocate(sizeof(*writer) + length);
		memcpy(writer->key, key, length);
		HASH_ADD_KEYPTR(hh, failures->writers, writer->key, length, writer);
		free(key);
	}
	writer->number = MAX(writer->number, number);
}

static void note_array(const struct failures *failures, const struct view *view, uint64_t number)
{
	const struct failure *failure;

	DL_FOREACH (failures->list, failure)
		for (size_t i = 0; failure->number < number && i < failure->uses->count; i++)
			if (failure->uses->list[i].view &&
			    view_equals(failure->uses->list[i].view, view))
				failure->uses->list[i].access = 0;
}

void failures_note_success(struct failures *failures, const struct uses *uses, uint64_t number)
{
	for (const struct use *use = uses->list; use < uses->list + uses->count; use++) {
		if (use->access & USE_WRITES && use->view)
			note_array(failures, use->view, number);
		else if (use->access & USE_WRITES)
			note_writer(failures, use, number);
	}
}

void failures_rest(struct failures *failures)
{
	struct writer *writer = failures->writers;

	if (failures->list)
		return;
	HASH_CLEAR(hh, failures->writers);
	while (writer) {
		struct writer *next = writer->hh.next;

		free(writer);
		writer = next;
	}
}

static bool was_to_write(const struct failure *failure, const struct use *input)
{
	const struct uses *uses = failure->uses;

	for (const struct use *use = uses->list; use < uses->list + uses->count; use++)
		if (use->access & USE_WRITES && use_overlaps(use, input))
			return true;
	return false;
}

static void explain(const struct failure *failure, const struct use *input, struct error *err)
{
	char *what = input->kind == USE_ARRAY ? string_copy("an array")
	             : input->kind == USE_KEPT
	                     ? string_format("the kept buffer \"%s\"", input->name)
	                     : string_copy(input->name);

	if (failure->is_unparsed && failure->name)
		error_format(err, ERR_LOST,
		             "not run, since the earlier job file %s is broken, and there is no "
		             "telling what it was to write; this job reads %s",
		             failure->name, what);
	else
		error_format(err, ERR_LOST, "an earlier job that may write %s has failed: %s", what,
		             gpud_reply_message(failure->reply));
	free(what);
}

const struct use *failures_find_stale(const struct failures *failures, const struct uses *uses,
                                      struct error *err)
{
	for (const struct use *use = uses->list; failures->list && use < uses->list + uses->count;
	     use++) {
		const struct writer *writer = use->name ? find_writer(failures, use) : NULL;
		const struct failure *failure;

		DL_FOREACH (use->access &USE_READS ? failures->list : NULL, failure) {
			if ((writer && writer->number > failure->number) ||
			    !((failure->is_unparsed && use->name) || was_to_write(failure, use)))
				continue;
			explain(failure, use, err);
			return use;
		}
	}
	return NULL;
}

uint64_t failures_cap(const struct failures *failures, uint64_t errors_read)
{
	const struct failure *failure;

	DL_FOREACH (failures->list, failure)
		if (failure->reply->error)
			errors_read = MIN(errors_read, failure->reply->error - 1);
	return errors_read;
}
