#include "client/gpuctl/metrics.h"

#include <math.h>
#include <stdlib.h>

#include "base/arena.h"

#define STALL_PREFIX "smsp__average_warps_issue_stalled_"
#define STALL_SUFFIX "_per_issue_active.ratio"

static const struct {
	const char *key;
	const char *metric;
	double divisor;
} metrics[] = {
        {"time_us", "gpu__time_duration.sum", 1000},
        {"registers", "launch__registers_per_thread", 1},
        {"static_shared_bytes", "launch__shared_mem_per_block_static", 1},
        {"dynamic_shared_bytes", "launch__shared_mem_per_block_dynamic", 1},
        {"compute_percent", "sm__throughput.avg.pct_of_peak_sustained_elapsed", 1},
        {"memory_percent", "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed", 1},
        {"dram_percent", "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed", 1},
        {"dram_bytes_per_second", "dram__bytes.sum.per_second", 1},
        {"l1_hit_percent", "l1tex__t_sector_hit_rate.pct", 1},
        {"l2_hit_percent", "lts__t_sector_hit_rate.pct", 1},
        {"occupancy_percent", "sm__warps_active.avg.pct_of_peak_sustained_active", 1},
        {"max_occupancy_percent", "sm__maximum_warps_per_active_cycle_pct", 1},
};

char *metrics_list(void)
{
	struct bytes list = {0};

	for (size_t i = 0; i < ARRAY_LENGTH(metrics); i++)
		bytes_printf(&list, "%s%s", i ? "," : "", metrics[i].metric);
	return list.data;
}

/* Every cell is quoted. Unquotes the next one in place, or returns NULL at the row's end. */
static char *take_cell(char **row)
{
	char *cell = *row;
	char *from = cell + 1;
	char *to = cell;

	if (*cell != '"')
		return NULL;
	while (*from && (*from != '"' || *++from == '"'))
		*to++ = *from++;
	*row = from + (*from == ',');
	*to = '\0';
	return cell;
}

/* Thousands have commas. What was not measured reads "n/a", "no data" or "nan", and gives NaN. */
static double read_number(char *cell)
{
	char *end = cell;

	for (const char *from = cell; *from; from++)
		if (*from != ',')
			*end++ = *from;
	*end = '\0';

	double number = strtod(cell, &end);
	return end == cell || *end ? NAN : number;
}

/* Such as "(256, 1, 1)". */
static cJSON *read_sides(char *cell)
{
	cJSON *sides = cJSON_CreateArray();

	while ((cell = strpbrk(cell, "0123456789")))
		cJSON_AddItemToArray(sides, cJSON_CreateNumber((double)strtoul(cell, &cell, 10)));
	return sides;
}

static void add_stall(cJSON *stalls, const char *reason, double cycles)
{
	cJSON *stall = cJSON_CreateObject();

	cJSON_AddStringToObject(stall, "reason", reason);
	cJSON_AddNumberToObject(stall, "cycles", cycles);
	cJSON_AddItemToArray(stalls, stall);
}

static void move_longest_first(cJSON *to, cJSON *from)
{
	while (from->child) {
		cJSON *longest = from->child;
		cJSON *stall;

		cJSON_ArrayForEach (stall, from)
			if (json_get_number(stall, "cycles") > json_get_number(longest, "cycles"))
				longest = stall;
		cJSON_AddItemToArray(to, cJSON_DetachItemViaPointer(from, longest));
	}
}

static void read_metric(cJSON *launch, cJSON *stalls, char *name, double number)
{
	char *suffix = strstr(name, STALL_SUFFIX);

	for (size_t i = 0; i < ARRAY_LENGTH(metrics); i++)
		if (!strcmp(name, metrics[i].metric))
			json_set(launch, metrics[i].key,
			         cJSON_CreateNumber(number / metrics[i].divisor));
	if (suffix && number > 0 && !strncmp(name, STALL_PREFIX, strlen(STALL_PREFIX))) {
		*suffix = '\0';
		add_stall(stalls, name + strlen(STALL_PREFIX), number);
	}
}

/* Uses up both rows. */
static cJSON *read_launch(char *heading, char *row)
{
	cJSON *launch = cJSON_CreateObject();
	cJSON *stalls = cJSON_CreateArray();
	double number;

	for (char *name, *cell; (name = take_cell(&heading)) && (cell = take_cell(&row));) {
		if (!strcmp(name, "Kernel Name"))
			json_set(launch, "kernel", cJSON_CreateString(cell));
		else if (!strcmp(name, "Grid Size"))
			json_set(launch, "grid", read_sides(cell));
		else if (!strcmp(name, "Block Size"))
			json_set(launch, "block", read_sides(cell));
		else if (number = read_number(cell), isfinite(number))
			read_metric(launch, stalls, name, number);
	}
	move_longest_first(cJSON_AddArrayToObject(launch, "stalls"), stalls);
	cJSON_Delete(stalls);
	return launch;
}

/* The row of units has no time, and neither has that of a launch that failed. */
cJSON *metrics_read(const char *output)
{
	cJSON *launches = cJSON_CreateArray();
	struct arena arena = {0};
	char *rest = arena_string(&arena, output);
	const char *heading = NULL;

	for (char *row; (row = strsep(&rest, "\n"));) {
		if (!strncmp(row, "\"ID\",", strlen("\"ID\","))) {
			heading = row;
		} else if (heading && *row == '"') {
			cJSON *launch = read_launch(arena_string(&arena, heading), row);

			if (json_get(launch, "time_us"))
				cJSON_AddItemToArray(launches, launch);
			else
				cJSON_Delete(launch);
		}
	}
	arena_free(&arena);
	return launches;
}
