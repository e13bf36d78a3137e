#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/unit.h"

/* Only a guard against hangs: compiles are slow under the sanitizers. */
enum { TIMEOUT_SECONDS = 120 };

static SRunner *runner;
static uint64_t seed = 1;

uint64_t unit_seed(void)
{
	return seed;
}

static void read_seed(void)
{
	const char *text = getenv("GPUD_TEST_SEED");
	char *end;

	if (!text)
		return;
	seed = strtoull(text, &end, 10);
	if (end == text || *end)
		errx(EXIT_FAILURE, "GPUD_TEST_SEED must be a whole number, not \"%s\"", text);
}

void unit_register(const char *name, const TTest *const *tests, size_t count)
{
	Suite *suite = suite_create(name);
	TCase *group = tcase_create(name);

	tcase_set_timeout(group, TIMEOUT_SECONDS);
	for (size_t i = 0; i < count; i++)
		tcase_add_test(group, tests[i]);
	suite_add_tcase(suite, group);
	if (!runner)
		runner = srunner_create(NULL);
	srunner_add_suite(runner, suite);
}

int main(void)
{
	read_seed();
	srunner_run_all(runner, CK_ENV);
	int failed = srunner_ntests_failed(runner);
	if (failed)
		printf("the random cases came from GPUD_TEST_SEED=%" PRIu64 "\n", seed);
	printf("unit: %d passed, %d failed, 0 skipped\n", srunner_ntests_run(runner) - failed,
	       failed);
	srunner_free(runner);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
