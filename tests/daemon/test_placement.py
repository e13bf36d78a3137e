import os

import pytest
from harness import SUMS, list_targets


@pytest.fixture
def pair(start_daemon, two_drivers):
    client = start_daemon(env=two_drivers).connect()
    return client, *list_targets(client.call("devices"))


def anywhere(job):
    return {key: value for key, value in job.items() if key != "device"}


def test_a_prefix_picks_the_device_and_the_reply_names_it(client, target):
    prefix = target.uuid.removeprefix("GPU-").replace("-", "").upper()[:20]
    device = client.run(target.add() | {"device": prefix})["device"]
    assert (device["uuid"], device["api"]) == (target.uuid, target.api)


def test_a_wrong_prefix_lists_the_devices(client, any_target):
    error = client.fail(any_target.add() | {"device": "xyz"})
    assert (error["kind"], error["path"]) == ("no_device", "device")
    assert any_target.uuid in error["message"]


def test_an_ambiguous_prefix_is_refused(pair):
    client, first, second = pair
    error = client.fail(first.add() | {"device": os.path.commonprefix([first.uuid, second.uuid])})
    assert error["kind"] == "no_device"
    assert first.uuid in error["message"] and second.uuid in error["message"]


def test_devices_work_at_once_and_jobs_go_to_the_idle_one(pair):
    client, first, second = pair
    for busy, idle in ((first, second), (second, first)):
        hang = client.submit(busy.spin(100))
        client.wait_for_states("running")
        result = client.run(anywhere(idle.add()))
        assert (result["device"]["uuid"], result["buffers"]["c"]["data"]) == (idle.uuid, SUMS)
        assert client.fail(idle.crash())["kind"] == "fault"
        client.wait_for_states("running")
        client.call("cancel", {"request": hang})
        assert client.error(hang)["kind"] == "cancelled"


def test_the_daemon_serves_only_the_devices_that_it_is_given(start_daemon, two_drivers):
    with start_daemon(env=two_drivers) as daemon:
        first, second = list_targets(daemon.connect().call("devices"))
    client = start_daemon("--device", second.uuid[:20], env=two_drivers).connect()
    assert list_targets(client.call("devices")) == [second]
    assert client.run(anywhere(first.add()))["device"]["uuid"] == second.uuid
    assert client.fail(first.add())["kind"] == "no_device"


def test_a_daemon_with_a_wrong_prefix_does_not_serve(start_daemon):
    daemon = start_daemon("--device", "xyz")
    assert daemon.process.wait() == 6 and "xyz" in daemon.log


@pytest.mark.only("cuda")
def test_cuda_visible_devices_hides_a_card_from_both_apis(start_daemon, target):
    devices = start_daemon(env={"CUDA_VISIBLE_DEVICES": ""}).connect().call("devices")
    assert target.uuid not in [device["uuid"] for device in devices]


def test_a_machine_without_devices_says_so(start_daemon, any_target):
    client = start_daemon(env={"VK_DRIVER_FILES": "/none", "CUDA_VISIBLE_DEVICES": ""}).connect()
    assert client.call("devices") == []
    assert "there are no devices" in client.fail(anywhere(any_target.add()))["message"]
