#include "daemon/jobs/run.h"
#include "daemon/jobs/stamps.h"
#include "daemon/methods/handlers.h"
#include "daemon/methods/methods.h"

static void *parse_nothing(struct call *call, const struct reader *in)
{
	bool is_empty_list = cJSON_IsArray(in->root) && !in->root->child;

	return is_empty_list || read_fields(in, in->root, NULL, 0, NULL) ? call : NULL;
}

const struct method methods[] = {
        {"submit", submit_parse, run_start, stamps_find_on_arrival, .examine = stamps_take},
        {"check", check_parse, run_start, stamps_find_on_arrival, .examine = stamps_take},
        {"prepare", prepare_parse, .run = handle_run, .makes_handle = true},
        {"run", run_parse, run_start, stamps_find_on_arrival, stamps_take, .decode = run_decode},
        {"hold", hold_parse, .run = handle_run, .makes_handle = true},
        {"forget", forget_parse, .run = forget_run},
        {"attach", attach_parse, attach_run, descriptor_may_block, descriptor_examine,
         .takes_descriptor = true},
        {"detach", detach_parse, .run = detach_run},
        {"release", release_parse, .run = release_run},
        {"export", export_parse, .run = run_start},
        {"inspect", inspect_parse, .run = inspect_run},
        {"cancel", cancel_parse, .run = cancel_run},
        {"devices", parse_nothing, .run = devices_run},
        {"jobs", parse_nothing, .run = jobs_run},
        {"status", parse_nothing, .run = status_run},
        {"channel", channel_parse, channel_run, descriptor_may_block, descriptor_examine,
         .takes_descriptor = true},
        {0},
};
