/* The commands that make one request about the daemon. */
#include "client/gpuctl/commands.h"
#include "client/gpuctl/prometheus.h"
#include "client/gpuctl/session.h"
#include "client/gpuctl/show.h"

static void add_apis(struct table *table, const cJSON *apis)
{
	struct bytes names = {0};
	const cJSON *api;

	cJSON_ArrayForEach (api, apis)
		bytes_printf(&names, "%s%s", names.size ? "," : "",
		             cJSON_GetStringValue(api) ?: "");
	table_cell(table, "%s", bytes_string(&names));
	bytes_free(&names);
}

static void show_devices(const cJSON *devices)
{
	struct table table = {0};
	const cJSON *device;

	table_row(&table, "UUID\tNAME\tKIND\tAPIS\tMEMORY\tQUEUED\tSTATE");
	cJSON_ArrayForEach (device, devices) {
		const char *reason = json_text(device, "reason");

		table_cell(&table, "%s", json_text(device, "uuid"));
		table_cell(&table, "%s", json_text(device, "name"));
		table_cell(&table, "%s", json_text(device, "kind"));
		add_apis(&table, json_get(device, "apis"));
		table_cell(&table, "%s",
		           format_bytes(json_get_number(device, "memory_bytes")).text);
		table_cell(&table, "%.0f", json_get_number(device, "queued"));
		table_cell(&table, "%s%s%s", json_text(device, "state"), *reason ? ": " : "",
		           reason);
		table_end_row(&table);
	}
	table_show(&table);
}

int command_devices(const struct options *options)
{
	return session_ask(options, "devices", NULL, show_devices);
}

static void show_jobs(const cJSON *jobs)
{
	struct table table = {0};
	const cJSON *job;

	table_row(&table, "JOB\tUID\tSTATE\tAGE\tDEVICE\tLABEL");
	cJSON_ArrayForEach (job, jobs) {
		table_cell(&table, "%.0f", json_get_number(job, "job"));
		table_cell(&table, "%.0f", json_get_number(job, "uid"));
		table_cell(&table, "%s", json_text(job, "state"));
		table_cell(&table, "%s",
		           format_duration(json_get_number(job, "age_seconds") * 1e6).text);
		table_cell(&table, "%.18s", json_text(job, "device"));
		table_cell(&table, "%s", json_text(job, "label"));
		table_end_row(&table);
	}
	table_show(&table);
}

int command_jobs(const struct options *options)
{
	return session_ask(options, "jobs", NULL, show_jobs);
}

static void show_nothing(UNUSED const cJSON *result)
{
}

int command_cancel(const struct options *options)
{
	cJSON *params = cJSON_CreateObject();

	cJSON_AddStringToObject(params, "job", options->operands[0]);
	int status = session_ask(options, "cancel", params, show_nothing);
	cJSON_Delete(params);
	return status;
}

/* Numbers with a prefix are details, shown only if they are not zero. */
static void add_numbers(struct table *table, const char *prefix, const cJSON *object)
{
	const cJSON *member;

	cJSON_ArrayForEach (member, object) {
		if (cJSON_IsNumber(member) && (!*prefix || member->valuedouble != 0)) {
			table_cell(table, "  %s%s", prefix, member->string);
			table_cell(table, "%.15g", member->valuedouble);
			table_end_row(table);
		}
	}
}

/* The first user's numbers give the columns. */
static void show_users(const cJSON *users)
{
	const cJSON *first = cJSON_GetArrayItem(users, 0);
	struct table table = {0};
	const cJSON *column;
	const cJSON *user;

	if (!cJSON_IsObject(first) || !first->child)
		return;
	cJSON_ArrayForEach (column, first)
		table_cell(&table, "%s", column->string);
	table_end_row(&table);
	cJSON_ArrayForEach (user, users) {
		cJSON_ArrayForEach (column, first)
			table_cell(&table, "%.15g", json_get_number(user, column->string));
		table_end_row(&table);
	}
	puts("");
	table_show(&table);
}

static void show_status(const cJSON *status)
{
	const cJSON *counters = json_get(status, "counters");
	const cJSON *confined = json_get(status, "confined");
	struct table table = {0};
	const cJSON *item;

	show(stdout, "gpud %s, protocol %.0f, up %.0f s%s\n\n", json_text(status, "version"),
	     json_get_number(status, "protocol"), json_get_number(status, "uptime_seconds"),
	     !confined                ? ""
	     : cJSON_IsTrue(confined) ? ", confined"
	                              : ", not confined");
	show_devices(json_get(status, "devices"));
	cJSON_ArrayForEach (item, json_get(status, "driver_failures"))
		show(stdout, "%s failed to start: %s\n", item->string,
		     cJSON_GetStringValue(item) ?: "");
	show_users(json_get(status, "users"));

	table_row(&table, "\ncounters");
	add_numbers(&table, "", counters);
	add_numbers(&table, "failed: ", json_get(counters, "failed"));
	table_row(&table, "\nlimits");
	add_numbers(&table, "", json_get(status, "limits"));
	table_show(&table);
}

int command_status(const struct options *options)
{
	return session_ask(options, "status", NULL,
	                   options->values[OPTION_PROMETHEUS] ? show_prometheus : show_status);
}
