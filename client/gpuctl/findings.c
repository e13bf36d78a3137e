/* The sanitizer's lines have a prefix. A finding is a heading, and indented lines with a thread:
 *
 *   ========= Invalid __global__ read of size 4 bytes
 *   =========     at at(const float *, int)+0x50 in /src/k.cu:6
 *   =========     by thread (3,0,0) in block (0,0,0)
 *   =========         Device Frame: k(float *)+0x20 in /src/k.cu:9
 *
 *   ========= Error: Potential RAW hazard detected at __shared__ 0x47c in block (0,0,0) :
 *   =========     Write Thread (31,0,0) at k(float *)+0xb0 in /src/k.cu:11
 *   =========     Read Thread (32,0,0) at k(float *)+0xc0 in /src/k.cu:12
 */
#include "client/gpuctl/findings.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/arena.h"

#define PREFIX "========="

struct reader {
	struct findings findings;
	struct arena arena;
	cJSON *finding;    /* what the heading at hand may turn out to be */
	cJSON *access;     /* that, or its `other`: what the frames that follow belong to */
	bool is_placed;    /* the access has a frame in the user's code */
	struct bytes text; /* of the finding */
	size_t n_reports;  /* each runner has one, and a job may need several */
	size_t n_clean;
};

/* What follows `lead` at the start of the text, or NULL. */
static char *after(const char *text, const char *lead)
{
	return strncmp(text, lead, strlen(lead)) != 0 ? NULL : (char *)text + strlen(lead);
}

/* Takes such as "(3,0,0)" from behind `lead`, wherever that is in the line. */
static void read_index(cJSON *object, const char *key, const char *line, const char *lead)
{
	char *at = strstr(line, lead);

	if (!at)
		return;
	at += strlen(lead);
	json_set(object, key, cJSON_CreateArray());
	for (int axis = 0; axis < 3; axis++) {
		cJSON_AddItemToArray(json_get(object, key),
		                     cJSON_CreateNumber((double)strtoul(at, &at, 10)));
		at += *at == ',';
	}
}

static bool is_library_header(const char *path)
{
	return !fnmatch("*/@(cuda|cuda[-_]*|cu[0-9][0-9]|targets/*)/include/*", path,
	                FNM_EXTMATCH) ||
	       !fnmatch("*/gpud-prelude.cuh", path, 0);
}

/* Reads "FUNCTION+0x50 in PATH:LINE", which may end early. Frames come innermost first, and the
 * first in the user's own code counts. The folder is cut from the line: compilers make it up. */
static void read_frame(struct reader *in, char *frame)
{
	char *offset = strstr(frame, "+0x");
	char *lead = offset ? strstr(offset, " in ") : NULL;
	char *path = lead ? lead + strlen(" in ") : NULL;
	char *colon = path ? strrchr(path, ':') : NULL;
	char *file = colon ? arena_copy(&in->arena, path, colon - path) : NULL;
	bool is_users = file && !is_library_header(file);

	if (!in->is_placed && (is_users || !json_get(in->access, "function"))) {
		size_t length = offset ? (size_t)(offset - frame) : strlen(frame);

		json_set(in->access, "function",
		         cJSON_CreateString(arena_copy(&in->arena, frame, length)));
		if (file) {
			json_set(in->access, "file", cJSON_CreateString(basename(file)));
			json_set(in->access, "line",
			         cJSON_CreateNumber((double)strtoul(colon + 1, NULL, 10)));
		}
		in->is_placed = is_users;
	}
	if (file) {
		const char *name = path + (basename(file) - file);

		memmove(path, name, strlen(name) + 1);
	}
}

static void read_racer(struct reader *in, char *line)
{
	char *frame = strstr(line, ") at ");

	if (json_get(in->finding, "thread") && in->access == in->finding)
		in->access = cJSON_AddObjectToObject(in->finding, "other");
	in->is_placed = false;
	read_index(in->access, "thread", line, " Thread (");
	if (frame)
		read_frame(in, frame + strlen(") at "));
}

static void read_detail(struct reader *in, char *line)
{
	char *words = line + strspn(line, " ");
	char *frame = after(words, "at ") ?: after(words, "Device Frame:");

	if (frame) {
		read_frame(in, frame + strspn(frame, " "));
	} else if (after(words, "by thread (")) {
		read_index(in->finding, "thread", words, "by thread (");
		read_index(in->finding, "block", words, "in block (");
	} else if (after(words, "Write Thread (") || after(words, "Read Thread (")) {
		read_racer(in, words);
	}
	bytes_printf(&in->text, "%s\n", line);
}

/* A race's heading goes on with an address, which differs for each byte of one mistake. */
static void begin_finding(struct reader *in, const char *heading)
{
	const char *problem = after(heading, "Error: ") ?: after(heading, "Warning: ") ?: heading;
	size_t length = (strstr(problem, " detected at ") ?: strchr(problem, '\0')) - problem;

	in->finding = in->access = cJSON_CreateObject();
	in->is_placed = false;
	cJSON_AddStringToObject(in->finding, "problem", arena_copy(&in->arena, problem, length));
	read_index(in->finding, "block", heading, "in block (");
	bytes_printf(&in->text, "%s\n", heading);
}

static bool is_same_place(const cJSON *a, const cJSON *b)
{
	return !strcmp(json_text(a, "function"), json_text(b, "function")) &&
	       !strcmp(json_text(a, "file"), json_text(b, "file")) &&
	       json_get_number(a, "line") == json_get_number(b, "line");
}

static bool is_known(const cJSON *list, const cJSON *finding)
{
	const cJSON *known;

	cJSON_ArrayForEach (known, list)
		if (!strcmp(json_text(known, "problem"), json_text(finding, "problem")) &&
		    is_same_place(known, finding) &&
		    is_same_place(json_get(known, "other"), json_get(finding, "other")))
			return true;
	return false;
}

static void end_finding(struct reader *in)
{
	struct findings *findings = &in->findings;
	bool is_finding = json_get(in->finding, "thread") || json_get(in->finding, "function");

	if (is_finding && !is_known(findings->list, in->finding)) {
		cJSON_AddStringToObject(in->finding, "text", in->text.data);
		cJSON_AddItemToArray(findings->list, in->finding);
	} else {
		if (in->finding && !is_finding && !findings->complaint)
			findings->complaint = string_copy(json_text(in->finding, "problem"));
		cJSON_Delete(in->finding);
	}
	in->finding = NULL;
	bytes_clear(&in->text);
}

static void read_line(struct reader *in, char *line)
{
	bool is_indented = *line == ' ';

	if (is_indented && in->finding) {
		read_detail(in, line);
		return;
	}
	end_finding(in);
	if (!strcmp(line, "COMPUTE-SANITIZER"))
		in->n_reports++;
	else if (!fnmatch("@(ERROR|RACECHECK) SUMMARY: *", line, FNM_EXTMATCH))
		in->n_clean += !strpbrk(line, "123456789");
	else if (*line && !is_indented)
		begin_finding(in, line);
}

struct findings findings_read(const char *output)
{
	struct reader in = {.findings.list = cJSON_CreateArray()};
	char *rest = arena_string(&in.arena, output);

	for (char *line; (line = strsep(&rest, "\n"));)
		if ((line = after(line, PREFIX)))
			read_line(&in, line + (*line == ' '));
	end_finding(&in);
	in.findings.says_clean = in.n_reports && in.n_clean == in.n_reports;
	bytes_free(&in.text);
	arena_free(&in.arena);
	return in.findings;
}

void findings_free(struct findings *findings)
{
	cJSON_Delete(findings->list);
	free(findings->complaint);
}

static void append_index(struct bytes *out, const char *lead, const cJSON *index)
{
	if (index)
		bytes_printf(out, "%s(%.0f,%.0f,%.0f)", lead, index->child->valuedouble,
		             index->child->next->valuedouble,
		             index->child->next->next->valuedouble);
}

static void append_place(struct bytes *out, const cJSON *access)
{
	if (json_get(access, "file"))
		bytes_printf(out, "%s:%.0f", json_text(access, "file"),
		             json_get_number(access, "line"));
	else
		bytes_append_string(out, json_get_string(access, "function") ?: "a kernel");
}

void finding_describe(struct bytes *out, const cJSON *finding)
{
	const char *problem = json_text(finding, "problem");
	const cJSON *other = json_get(finding, "other");
	int length = (int)strlen(problem);

	append_place(out, finding);
	bytes_printf(out, ": %.*s", length - (length && problem[length - 1] == '.'), problem);
	append_index(out, " by thread ", json_get(finding, "thread"));
	append_index(out, " in block ", json_get(finding, "block"));
	if (!other)
		return;
	append_index(out, ", with thread ", json_get(other, "thread"));
	bytes_append_string(out, " at ");
	append_place(out, other);
}
