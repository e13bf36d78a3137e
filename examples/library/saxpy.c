/* y += a * x on a million floats, through libgpud.
 *
 *     cc saxpy.c $(pkg-config --cflags --libs gpud) -o saxpy
 *     ./saxpy [cuda]
 *
 * It uses the running daemon, or starts its own if there is none. */
#include <gpud.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 1000000 };

static const char cuda[] = "__global__ void saxpy(float *y, const float *x, float a, unsigned n)\n"
                           "{\n"
                           "	unsigned i = blockIdx.x * blockDim.x + threadIdx.x;\n"
                           "	if (i < n)\n"
                           "		y[i] += a * x[i];\n"
                           "}\n";

static const char glsl[] = "#version 450\n"
                           "layout(local_size_x = 256) in;\n"
                           "layout(binding = 0) buffer Y { float y[]; };\n"
                           "layout(binding = 1) readonly buffer X { float x[]; };\n"
                           "layout(push_constant) uniform Values { float a; uint n; };\n"
                           "void main()\n"
                           "{\n"
                           "	uint i = gl_GlobalInvocationID.x;\n"
                           "	if (i < n)\n"
                           "		y[i] += a * x[i];\n"
                           "}\n";

static float x[N];
static float y[N];

static struct gpud *connect_or_start(void)
{
	struct gpud *gpud = gpud_connect(NULL);

	if (!gpud_failure(gpud))
		return gpud;
	gpud_close(gpud);
	return gpud_start(NULL);
}

static int report(const struct gpud_reply *reply)
{
	const char *log = gpud_reply_string(reply, "error.data.log");

	if (gpud_reply_error(reply)) {
		fprintf(stderr, "%ssaxpy: %s\n", log ? log : "", gpud_reply_message(reply));
		return EXIT_FAILURE;
	}
	printf("y[%d] = %.1f, in %.0f us on %s\n", N - 1, y[N - 1],
	       gpud_reply_number(reply, "result.steps.0.time_us.median"),
	       gpud_reply_string(reply, "result.device.name"));
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	int use_cuda = argc > 1 && !strcmp(argv[1], "cuda");
	struct gpud_launch launch = {
	        .source = use_cuda ? cuda : glsl,
	        .entry = use_cuda ? "saxpy" : NULL,
	        .size = {N},
	        .block = {256},
	        .step_keys = "{\"time\": {\"runs\": 5, \"warmup\": 1}}",
	};
	struct gpud_arg args[] = {gpud_inout(GPUD_FLOAT32, y, N), gpud_in(GPUD_FLOAT32, x, N),
	                          gpud_real(0.5), gpud_integer(N)};

	for (int i = 0; i < N; i++) {
		x[i] = (float)i;
		y[i] = 1;
	}

	struct gpud *gpud = connect_or_start();
	struct gpud_reply *reply = gpud_run(gpud, &launch, args, sizeof(args) / sizeof(*args));
	int status = report(reply);

	gpud_reply_free(reply);
	gpud_close(gpud);
	return status;
}
