"""An output destroys nothing but the old contents of its file."""

import errno
import json
import os
import re
import shutil
import stat
import struct
import subprocess

import numpy as np
import pytest
from harness import BIN, PATIENCE, USERS, needs_root
from PIL import Image
from support import environment

OLD, NEW = b"old", b"new!"
ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").write_bytes(OLD)
    return tmp_path / "out"


def writing(target, *outputs):
    buffer = {"dtype": "uint8", "data": list(NEW)}
    buffers = {f"x{i}": buffer | {"output": str(path)} for i, path in enumerate(outputs)}
    return target.job(buffers=buffers)


class Writer:
    """Runs a client as a process of its own, in the current folder."""

    def __init__(self, command, daemon, client, target):
        self.command, self.daemon, self.client, self.target = command, daemon, client, target

    def start(self, job, prefix=(), stdout=subprocess.DEVNULL, **options):
        with open("job.json", "w") as file:
            json.dump(job, file)
        return subprocess.Popen(
            [*prefix, *self.command],
            env=environment(GPUD_SOCKET=str(self.daemon.path)),
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    @staticmethod
    def finish(process, status):
        errors = process.communicate(timeout=PATIENCE)[1]
        assert process.returncode == status, errors
        assert not [name for name in os.listdir() if name.startswith(".")]
        return errors

    def write(self, *outputs, **options):
        self.finish(self.start(writing(self.target, *outputs), **options), 0)

    def refusal(self, *outputs, **options):
        """The message, which must come before the daemon sees the job."""
        before = self.client.call("status")["counters"]["submitted"]
        errors = self.finish(self.start(writing(self.target, *outputs), **options), 2)
        assert self.client.call("status")["counters"]["submitted"] == before
        return errors

    def write_during(self, change, status, *outputs):
        """Calls `change` while the job waits for the device."""
        ahead = self.client.submit(self.target.spin(20))
        self.client.wait_for_states("running")
        process = self.start(writing(self.target, *outputs))
        self.client.wait_for_states("running", "queued")
        change()
        self.client.call("cancel", {"request": ahead})
        return self.finish(process, status)


@pytest.fixture
def writer(daemon, client, any_target):
    return Writer([BIN / "gpuctl", "submit", "job.json"], daemon, client, any_target)


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        pytest.skip(f"needs a file system with {name}")


def share_with_one_user(path, name=ACL):
    """The mode then shows the mask, rw, in the place of the group, which has no rights."""
    owner, user, group, mask, others, no_id = 0x01, 0x02, 0x04, 0x10, 0x20, 2**32 - 1
    entries = [(owner, 6, no_id), (user, 6, USERS[0]), (group, 0, no_id), (mask, 6, no_id)]
    packed = b"".join(struct.pack("<HHI", *entry) for entry in [*entries, (others, 0, no_id)])
    set_attribute(path, name, struct.pack("<I", 2) + packed)


def access_to(path):
    status = os.stat(path)
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return status.st_uid, status.st_gid, status.st_mode, attributes


def assert_replaced_alike(writer, path):
    before = access_to(path)
    writer.write(path)
    assert (path.read_bytes(), access_to(path)) == (NEW, before)


@pytest.mark.parametrize("exists", [True, False])
def test_links_stay_and_their_target_is_written(writer, tmp_path, exists):
    os.mkdir("sub")
    os.symlink("sub/second", "first")
    os.symlink("../out", "sub/second")
    if exists:
        (tmp_path / "out").write_bytes(OLD)
    writer.write("first")
    assert (os.readlink("first"), os.readlink("sub/second")) == ("sub/second", "../out")
    assert (tmp_path / "out").read_bytes() == NEW


@pytest.mark.parametrize(
    ("leads_to", "words"),
    [("link", "levels of symbolic links"), ("missing/out", "No such file"), ("new/", "a folder")],
)
def test_a_link_that_leads_to_no_file_stays(writer, leads_to, words):
    os.symlink(leads_to, "link")
    assert words in writer.refusal("link")
    assert os.readlink("link") == leads_to and not os.path.exists("new")


def test_two_outputs_that_meet_at_a_dangling_link(writer):
    os.symlink("out", "link")
    assert "written there too" in writer.refusal("link", "out")


@pytest.mark.parametrize("path", ["link", "descriptors/1", "out"])
def test_a_log_that_takes_standard_output(writer, old, path):
    os.symlink("/proc/self/fd/1", "link")
    os.symlink("/proc/self/fd", "descriptors")
    with open(old, "ab") as log:
        assert re.search("open descriptor|standard output", writer.refusal(path, stdout=log))
    assert (old.read_bytes(), os.readlink("link")) == (OLD, "/proc/self/fd/1")


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_link_to_another_descriptor(writer, old, is_deleted):
    with open(old, "a+b") as log:
        os.symlink(f"/proc/self/fd/{log.fileno()}", "link")
        if is_deleted:
            old.unlink()
        assert "open descriptor" in writer.refusal("link", pass_fds=[log.fileno()])
        assert (os.pread(log.fileno(), 9, 0), os.path.islink("link")) == (OLD, True)


@pytest.mark.parametrize("kind", [stat.S_IFIFO, stat.S_IFSOCK, stat.S_IFCHR])
def test_pipes_sockets_and_devices(writer, kind):
    try:
        os.mknod("node", kind | 0o666, os.makedev(1, 3))
    except PermissionError:
        pytest.skip("needs the right to make devices")
    os.symlink("node", "link")
    assert "not a file" in writer.refusal("link")
    assert stat.S_IFMT(os.stat("link").st_mode) == kind


def test_a_file_mounted_from_the_same_file_system(writer, old, tmp_path):
    (tmp_path / "source").touch()
    (tmp_path / "mounted").touch()
    script = 'mount --no-mtab --bind source mounted && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True, timeout=PATIENCE).returncode:
        pytest.skip("needs a mount namespace")
    assert "it is a mount point" in writer.refusal(old, "mounted", prefix=prefix)
    assert old.read_bytes() == OLD


def test_a_hard_link(writer, old):
    os.link(old, "twin")
    assert "hard links" in writer.refusal("other", old)
    assert old.samefile("twin") and old.read_bytes() == OLD and not os.path.exists("other")


@pytest.mark.parametrize("mode", [0o600, 0o666, 0o750])
def test_the_mode_stays_whatever_the_umask(writer, old, mode):
    old.chmod(mode)
    writer.write(old, "fresh", umask=0o027)
    assert [stat.S_IMODE(os.stat(path).st_mode) for path in (old, "fresh")] == [mode, 0o640]


def test_an_acl_and_other_attributes_stay(writer, old):
    share_with_one_user(old)
    set_attribute(old, "user.origin", b"run 7")
    assert_replaced_alike(writer, old)


def test_only_a_new_file_takes_the_acl_of_its_folder(writer, old, tmp_path):
    old.chmod(0o660)
    share_with_one_user(tmp_path, DEFAULT_ACL)
    assert_replaced_alike(writer, old)
    writer.write("fresh")
    assert ACL in os.listxattr("fresh")


@needs_root
def test_the_owner_and_the_group_stay(writer, old):
    os.chown(old, USERS[0], USERS[1])
    old.chmod(0o640)
    assert_replaced_alike(writer, old)


@needs_root
@pytest.mark.parametrize("owner", [(USERS[0], 0), (0, USERS[0])], ids=["owner", "group"])
def test_an_owner_or_group_that_cannot_be_kept(writer, old, owner):
    if not shutil.which("setpriv"):
        pytest.skip("needs setpriv")
    os.chown(old, *owner)
    before = access_to(old)
    without_chown = ["setpriv", "--bounding-set=-chown", "--inh-caps=-chown"]
    assert "owner and group" in writer.refusal(old, prefix=without_chown)
    assert (old.read_bytes(), access_to(old)) == (OLD, before)


def test_rights_that_narrow_while_the_job_waits(writer, old):
    old.chmod(0o666)
    writer.write_during(lambda: old.chmod(0o600), 0, old)
    assert (old.read_bytes(), stat.S_IMODE(old.stat().st_mode)) == (NEW, 0o600)


def test_a_link_that_appears_while_the_job_waits(writer, old):
    errors = writer.write_during(lambda: os.symlink("elsewhere", "link"), 2, old, "link")
    assert "become a link" in errors
    assert (old.read_bytes(), os.readlink("link")) == (OLD, "elsewhere")


def tracing():
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    calls = "trace=fsync,rename,renameat,renameat2"
    return ["strace", "-fy", "-o", "trace", "-e", calls, "-E", "LSAN_OPTIONS=detect_leaks=0"]


def traced_calls(folder):
    """Each is `rename`, `file`, or the name of a folder that was synced."""
    calls = re.findall(r"(rename)\w*\(|fsync\(\d+<([^>]*)>", (folder / "trace").read_text())
    return [
        rename or (os.path.relpath(path) if os.path.isdir(path) else "file")
        for rename, path in calls
    ]


def test_files_are_synced_before_they_are_renamed_and_folders_after(writer, tmp_path):
    os.mkdir("sub")
    writer.write("a", "b", "sub/c", prefix=tracing())
    calls = traced_calls(tmp_path)
    assert (calls[:6], sorted(calls[6:])) == (["file"] * 3 + ["rename"] * 3, [".", "sub"])


def test_a_sync_that_fails_leaves_the_old_file(writer, old):
    failing = [*tracing(), "-e", "inject=fsync:error=EIO"]
    assert "Input/output" in writer.finish(writer.start(writing(writer.target, old), failing), 2)
    assert old.read_bytes() == OLD


@pytest.fixture
def mipmap(daemon, client, any_target):
    """Of a.png, whose levels are 2x2 and 1x1."""
    os.mkdir("levels")
    Image.fromarray(np.full((4, 4, 3), 99, np.uint8)).save("a.png")

    def run(*more_images, status=0, prefix=()):
        command = [BIN / "gpuctl", "mipmap", "-o", "levels", "a.png", *more_images]
        writer = Writer(command, daemon, client, any_target)
        return writer.finish(writer.start({}, prefix), status)

    return run


def test_levels_are_written_like_any_output(mipmap, tmp_path):
    level = tmp_path / "levels" / "mip_1x1_a.png"
    level.write_bytes(OLD)
    share_with_one_user(level)
    before = access_to(level)
    mipmap(prefix=tracing())
    assert access_to(level) == before and Image.open(level).size == (1, 1)
    count = len(os.listdir("levels"))
    assert traced_calls(tmp_path) == ["file"] * count + ["rename"] * count + ["levels"]


@pytest.mark.parametrize("leads_to", ["../a.png", "mip_2x2_a.png"])
def test_a_level_that_a_link_leads_onto_another_file(mipmap, leads_to):
    os.symlink(leads_to, "levels/mip_1x1_a.png")
    assert "an image or another level" in mipmap(status=2)
    assert Image.open("a.png").size == (4, 4) and os.listdir("levels") == ["mip_1x1_a.png"]


@pytest.mark.parametrize("image", ["b.png", "link.png"])
def test_a_level_that_a_link_leads_onto_another_image(mipmap, image):
    shutil.copy("a.png", "b.png")
    os.symlink("b.png", "link.png")
    os.symlink("../b.png", "levels/mip_1x1_a.png")
    assert "an image or another level" in mipmap(image, status=2)
    assert Image.open("b.png").size == (4, 4)


def test_an_image_that_lies_where_a_level_goes(mipmap):
    shutil.copy("a.png", "levels/mip_2x2_a.png")
    assert "would overwrite the image" in mipmap("levels/mip_2x2_a.png", status=2)
    assert Image.open("levels/mip_2x2_a.png").size == (4, 4)
