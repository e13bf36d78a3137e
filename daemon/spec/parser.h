/* What the parts of the job parser share. */
#pragma once

#include "daemon/spec/job.h"
#include "protocol/dtype_reader.h"
#include "protocol/job_keys.h"
#include "protocol/reader.h"

/* A loop around the step at hand. */
struct scope {
	const char *index; /* or NULL */
	uint32_t depth;
	const struct scope *outer;
};

struct parser {
	struct reader in;
	const struct job_rules *rules;
	const struct limits *limits;
	struct job_spec *job;
	struct key_index kernels;
	struct key_index buffers;
	bool is_timing; /* inside a loop that is timed */
	const struct scope *scope;
	struct bytes *vars;
	struct bytes *size_uses;
};

bool parse_kernel(const struct parser *parser, const cJSON *json, struct kernel_spec *kernel);
bool parse_options(const struct reader *in, const cJSON *json, struct kernel_spec *kernel);
bool parse_buffers(struct parser *parser, const cJSON *json);
bool parse_steps(struct parser *parser, const cJSON *json, struct step_list *list);
bool parse_op(const struct parser *parser, const cJSON *json, struct op_spec *op);
bool parse_arguments(const struct parser *parser, const cJSON *json, struct argument **arguments,
                     size_t *count);
/* Each takes the value of its key, as in {"texture": value}. */
bool parse_texture(const struct parser *parser, const cJSON *json, struct argument *argument);
bool parse_sampler(const struct parser *parser, const cJSON *json, struct argument *argument);
bool parse_surface(const struct parser *parser, const cJSON *json, struct argument *argument);
bool parse_tensor_map(const struct parser *parser, const cJSON *json, struct argument *argument);

static inline bool is_var(const cJSON *json)
{
	return json_get(json, "var");
}

/* Each of these takes `{"var": name}` too. `place` must be in the job's arena. */
bool parse_size(const struct parser *parser, const cJSON *json, uint64_t lowest, uint64_t highest,
                uint64_t *place);
bool parse_number(const struct parser *parser, const cJSON *json, struct number *number,
                  struct var_reference *var);
bool parse_data_var(const struct parser *parser, const cJSON *json, enum dtype dtype,
                    struct var_reference *var);
/* Reads a loop's `index`, which may be NULL. */
bool parse_scope(const struct parser *parser, const cJSON *json, struct scope *scope);
bool shape_has_var(const struct parser *parser, struct shape shape);
/* Moves the vars into the job. */
void finish_vars(const struct parser *parser);

/* Gives a buffer that has a dtype the shape of its data, or checks that the two agree. */
bool buffer_adopt_data(struct buffer_spec *buffer, struct shape shape, uint64_t size,
                       struct error *err);
/* Takes from the buffer that it is `like` whatever that knows and it lacks. */
void buffer_follow_like(struct buffer_spec *buffer);

/* At most how many buffers views_add_implied() appends for these, of which the job needs room. */
size_t views_count_implied(const cJSON *buffers);
void views_add_implied(struct job_spec *job);
/* Once the kept buffer is known: a view is read-only if that is, and by default has its dtype. */
void view_follow_whole(const struct job_spec *job, struct buffer_spec *view);
/* Once all are settled: whether the parts of kept buffers that this one names are sound. */
bool views_check(const struct job_spec *job, const struct buffer_spec *buffer, struct error *err);

/* Likewise, for the place in a device region where the buffer is to be worked on. */
bool in_place_check(const struct job_spec *job, const struct buffer_spec *buffer,
                    struct error *err);

/* Stores nested arrays of numbers, or a single one, and gives the shape that they form. */
bool parse_elements(const struct reader *in, const cJSON *json, enum dtype dtype,
                    struct shape *shape, struct span *elements);

/* The same for a string of base64, whose shape is flat. */
bool parse_base64_elements(const struct reader *in, const cJSON *json, enum dtype dtype,
                           struct shape *shape, struct span *elements);
bool flat_shape(enum dtype dtype, size_t size, struct arena *arena, struct shape *shape,
                struct error *err);

/* Refuses a key of job files, if it is there: the daemon never opens a path that a client names. */
bool refuse_client_key(const struct reader *in, const cJSON *value, const char *instead);
bool check_count(const struct reader *in, const cJSON *json, size_t count, uint64_t limit,
                 const char *limit_name);
