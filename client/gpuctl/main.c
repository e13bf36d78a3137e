#include <err.h>
#include <signal.h>
#include <stdio.h>

#include "client/gpuctl/commands.h"
#include "client/gpuctl/show.h"

enum { JOB_OPTIONS = BIT(OPTION_DEVICE) | BIT(OPTION_TIMEOUT) };

static const struct command commands[] = {
        {"submit", "JOB.json...", "run jobs; - is standard input", 1, SIZE_MAX,
         JOB_OPTIONS | BIT(OPTION_PARAM), "job.json --device GPU-01f5 --timeout 5", command_submit},
        {"tune", "JOB.json", "run every combination of a job's params, and rank them", 1, 1,
         JOB_OPTIONS | BIT(OPTION_PARAM), "job.json -P UNROLL=4", command_tune},
        {"sanitize", "JOB.json", "find stray accesses and races in a job's CUDA kernels", 1, 1,
         JOB_OPTIONS | BIT(OPTION_PARAM) | BIT(OPTION_TOOL), "job.json --tool racecheck",
         command_sanitize},
        {"profile", "JOB.json", "show the throughput and stalls of a job's CUDA kernels", 1, 1,
         JOB_OPTIONS | BIT(OPTION_PARAM) | BIT(OPTION_OUTPUT), "job.json -o report.ncu-rep",
         command_profile},
        {"inspect", "FILE [ENTRY]", "show a file's kernels, their resources and occupancy", 1, 2,
         BIT(OPTION_DEVICE) | BIT(OPTION_ARCH) | BIT(OPTION_INCLUDE) | BIT(OPTION_DEFINE) |
                 BIT(OPTION_PTX) | BIT(OPTION_SASS) | BIT(OPTION_OUTPUT),
         "gemm.cu 'gemm<128, 8>' --arch sm_90 --sass", command_inspect},
        {"reduce", "OP IN.npy", "sum, mean, max, min, argmax or argmin", 2, 2,
         JOB_OPTIONS | BIT(OPTION_AXIS) | BIT(OPTION_OUTPUT), "sum x.npy --axis -1 -o sums.npy",
         command_reduce},
        {"matmul", "A.npy B.npy", "multiply matrices", 2, 2, JOB_OPTIONS | BIT(OPTION_OUTPUT),
         "a.npy b.npy -o c.npy --private", command_matmul},
        {"mipmap", "IMAGE... -o DIR", "write each image's levels as DIR/mip_WxH_NAME", 1, SIZE_MAX,
         JOB_OPTIONS | BIT(OPTION_OUTPUT) | BIT(OPTION_RAW), "photos/*.png -o levels",
         command_mipmap},
        {"devices", "", "list the devices", 0, 0, 0, "--json", command_devices},
        {"jobs", "", "list your jobs", 0, 0, 0, "--socket /tmp/gpud.sock", command_jobs},
        {"cancel", "JOB", "cancel a job, by its number", 1, 1, 0, "17", command_cancel},
        {"status", "", "show the daemon's devices, users, counters and limits", 0, 0,
         BIT(OPTION_PROMETHEUS), "--prometheus", command_status},
};

int main(int argc, char **argv)
{
	struct options options;
	struct error error;

	signal(SIGXFSZ, SIG_IGN); /* a file past the size limit is an error like any other */
	int status = options_parse(&options, commands, ARRAY_LENGTH(commands), argc, argv, &error)
	                     ? options.command->run(&options)
	                     : show_own_error(&options, NULL, &error);

	options_free(&options);
	if (fflush(stdout) || ferror(stdout)) {
		warn("cannot write the output");
		return status ? status : error_exit_status(ERR_INVALID);
	}
	return status;
}
