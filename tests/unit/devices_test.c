#include "daemon/schedule/devices.h"
#include "tests/unit/unit.h"

#define CARD "GPU-ab010000-0000-0000-0000-000000000000"
#define OTHER_CARD "GPU-ab020000-0000-0000-0000-000000000000"
#define SLICE "MIG-cd000000-0000-0000-0000-000000000000"
#define CPU "00ff0000-0000-0000-0000-000000000000"

static void add(struct devices *devices, enum api api, enum device_kind kind, uint16_t start)
{
	struct device_info info = {
	        .uuid = {start >> 8, start & 0xff}, .name = "test", .kind = kind};

	info.vendor = kind == DEVICE_CPU ? 0 : VENDOR_NVIDIA;
	devices_add(devices, api, &info);
}

/* The two APIs list the cards in different orders. */
static struct devices machine(void)
{
	struct devices devices = {0};

	add(&devices, API_VULKAN, DEVICE_CPU, 0x00ff);
	add(&devices, API_VULKAN, DEVICE_GPU, 0xab01);
	add(&devices, API_VULKAN, DEVICE_GPU, 0xab02);
	add(&devices, API_CUDA, DEVICE_MIG, 0xcd00);
	add(&devices, API_CUDA, DEVICE_GPU, 0xab02);
	add(&devices, API_CUDA, DEVICE_GPU, 0xab01);
	return devices;
}

/* The UUID of the device, or the error's message. */
static const char *place(const struct devices *devices, const char *prefix, enum api api)
{
	static struct error err;
	const struct device *device = devices_place(devices, prefix, &api, &err);

	ck_assert(device ? device->has_api[api] : err.kind == ERR_NO_DEVICE);
	return device ? device->uuid : err.message;
}

START_TEST(a_prefix_picks_one_device_or_none)
{
	struct devices devices = machine();

	ck_assert_str_eq(place(&devices, "AB02", API_CUDA), OTHER_CARD);
	ck_assert_str_eq(place(&devices, "gpu-a-b01000000", API_VULKAN), CARD);
	ck_assert_str_eq(place(&devices, SLICE, API_ANY), SLICE);
	ck_assert_str_eq(place(&devices, "00", API_ANY), CPU);
	assert_contains(place(&devices, "ab", API_CUDA), "2 devices");
	assert_contains(place(&devices, "ee", API_CUDA), OTHER_CARD);
	assert_contains(place(&devices, CARD "0", API_CUDA), "no device has");
	assert_contains(place(&devices, "MIG-cd", API_VULKAN), "cannot run vulkan");
	devices_free(&devices);
}
END_TEST

START_TEST(jobs_go_to_the_least_busy_gpu)
{
	struct devices devices = machine();

	devices.list->n_jobs = 2;
	devices.list->next->n_jobs = 1;
	ck_assert_str_eq(place(&devices, NULL, API_VULKAN), OTHER_CARD);
	ck_assert_str_eq(place(&devices, NULL, API_ANY), SLICE);
	devices_free(&devices);
}
END_TEST

START_TEST(a_cpu_serves_only_where_there_is_no_gpu)
{
	struct devices devices = {0};

	add(&devices, API_VULKAN, DEVICE_CPU, 0x00ff);
	ck_assert_str_eq(place(&devices, NULL, API_ANY), CPU);
	devices.api_failure[API_CUDA] = string_copy("broken driver");
	assert_contains(place(&devices, NULL, API_VULKAN), "broken driver");
	devices_free(&devices);

	add(&devices, API_VULKAN, DEVICE_CPU, 0x00ff);
	add(&devices, API_CUDA, DEVICE_MIG, 0xcd00);
	assert_contains(place(&devices, NULL, API_VULKAN), "only if `device` names it");
	devices_free(&devices);
}
END_TEST

START_TEST(a_cpu_does_not_stand_in_for_a_hidden_gpu)
{
	struct devices devices = {0};
	struct error err;

	add(&devices, API_VULKAN, DEVICE_CPU, 0x00ff);
	add(&devices, API_VULKAN, DEVICE_GPU, 0xab01);
	devices_hide_cards_without_cuda(&devices);
	assert_contains(place(&devices, NULL, API_ANY), "CUDA_VISIBLE_DEVICES");
	ck_assert_str_eq(place(&devices, "00", API_ANY), CPU);
	ck_assert(devices_restrict(&devices, (char *[]){"00"}, 1, &err));
	ck_assert_str_eq(place(&devices, NULL, API_ANY), CPU);
	devices_free(&devices);
}
END_TEST

START_TEST(an_integrated_gpu_serves_where_no_discrete_one_does)
{
	struct devices devices = {0};
	struct error err = {.message = "it hangs"};

	devices_add(&devices, API_VULKAN,
	            &(struct device_info){.uuid = {0xab, 0x01}, .is_integrated = true});
	ck_assert_str_eq(place(&devices, NULL, API_ANY), CARD);
	add(&devices, API_VULKAN, DEVICE_GPU, 0xab02);
	devices.list->n_jobs = 5;
	ck_assert_str_eq(place(&devices, NULL, API_ANY), OTHER_CARD);
	device_set_failure(devices.list, &err);
	ck_assert_str_eq(place(&devices, NULL, API_ANY), CARD);

	device_set_failure(devices.list, NULL);
	ck_assert(devices_restrict(&devices, (char *[]){"ab01", "ab02"}, 2, &err));
	ck_assert_str_eq(place(&devices, NULL, API_ANY), CARD);
	devices_free(&devices);
}
END_TEST

START_TEST(jobs_prefer_a_card_that_they_can_be_compiled_for)
{
	struct devices devices = {0};

	devices_add(&devices, API_CUDA,
	            &(struct device_info){.uuid = {0xab, 0x01}, .lacks_compiler = true});
	add(&devices, API_VULKAN, DEVICE_GPU, 0xab01);
	ck_assert_str_eq(place(&devices, NULL, API_CUDA), CARD);
	add(&devices, API_CUDA, DEVICE_GPU, 0xab02);
	devices.list->next->n_jobs = 5;
	ck_assert_str_eq(place(&devices, NULL, API_CUDA), OTHER_CARD);
	ck_assert_str_eq(place(&devices, NULL, API_ANY), OTHER_CARD);
	devices_free(&devices);
}
END_TEST

START_TEST(the_daemon_serves_only_what_it_may)
{
	struct devices devices = machine();
	struct error err;

	add(&devices, API_VULKAN, DEVICE_GPU, 0xab03);
	devices_hide_cards_without_cuda(&devices);
	assert_contains(place(&devices, "ab03", API_ANY), "no device has");
	ck_assert(!devices_restrict(&devices, (char *[]){"ab"}, 1, &err));
	ck_assert(devices_restrict(&devices, (char *[]){"ab02", "00"}, 2, &err));
	ck_assert_str_eq(place(&devices, "ab", API_CUDA), OTHER_CARD);
	assert_contains(place(&devices, "cd", API_CUDA), "no device has");
	devices_free(&devices);
}
END_TEST

UNIT_SUITE("devices", a_prefix_picks_one_device_or_none, jobs_go_to_the_least_busy_gpu,
           a_cpu_serves_only_where_there_is_no_gpu, a_cpu_does_not_stand_in_for_a_hidden_gpu,
           an_integrated_gpu_serves_where_no_discrete_one_does,
           jobs_prefer_a_card_that_they_can_be_compiled_for, the_daemon_serves_only_what_it_may)
