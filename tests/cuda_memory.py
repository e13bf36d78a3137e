"""Device memory of a client's own, through the CUDA driver, as a tensor library would have it."""

import ctypes
import functools
import os
import uuid
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np

PAGE = 2 << 20
GAP = 65536  # around a buffer in place
PINNED = POSIX_DESCRIPTOR = ON_DEVICE = 1
READ_WRITE = 3


@functools.cache
def driver():
    library = ctypes.CDLL("libcuda.so.1")
    assert library.cuInit(0) == 0
    return library


def call(name, *arguments):
    assert getattr(driver(), name)(*arguments) == 0, name


def enter(device_uuid):
    """Makes the device's context the current one, and returns its ordinal."""
    wanted, found = uuid.UUID(device_uuid[-36:]).bytes, ctypes.create_string_buffer(16)
    ordinal, context = -1, c_void_p()
    while found.raw != wanted:
        ordinal += 1
        call("cuDeviceGetUuid_v2", found, ordinal)
    call("cuDevicePrimaryCtxRetain", byref(context), ordinal)
    call("cuCtxSetCurrent", context)
    return ordinal


class DeviceMemory:
    """New memory, or that behind a descriptor, which it takes over."""

    def __init__(self, device, size=PAGE, fd=None):
        self.device, self.size, self.fd = device, size, fd
        ordinal, handle, address = enter(device), c_uint64(), c_uint64()
        size, zero = c_size_t(size), c_uint64(0)
        if fd is None:
            properties, made = (c_int * 8)(PINNED, POSIX_DESCRIPTOR, ON_DEVICE, ordinal), c_int()
            call("cuMemCreate", byref(handle), size, properties, zero)
            call("cuMemExportToShareableHandle", byref(made), handle, POSIX_DESCRIPTOR, zero)
            self.fd = made.value
        else:
            call("cuMemImportFromShareableHandle", byref(handle), c_void_p(fd), POSIX_DESCRIPTOR)
        call("cuMemAddressReserve", byref(address), size, zero, zero, zero)
        call("cuMemMap", address, size, zero, handle, zero)
        call("cuMemRelease", handle)
        access = (c_int * 3)(ON_DEVICE, ordinal, READ_WRITE)
        call("cuMemSetAccess", address, size, access, c_size_t(1))
        self.address = address.value

    def attach(self, client, region="r", **keys):
        params = {"region": region, "device": self.device, "bytes": self.size} | keys
        return client.call("attach", params, [self.fd])

    def write(self, offset, array):
        host = c_void_p(array.ctypes.data)
        call("cuMemcpyHtoD_v2", c_uint64(self.address + offset), host, c_size_t(array.nbytes))
        call("cuCtxSynchronize")

    def read(self, offset, count, dtype="f4"):
        array = np.empty(count, dtype)
        host = c_void_p(array.ctypes.data)
        call("cuMemcpyDtoH_v2", host, c_uint64(self.address + offset), c_size_t(array.nbytes))
        return array

    def close(self):
        call("cuMemUnmap", c_uint64(self.address), c_size_t(self.size))
        call("cuMemAddressFree", c_uint64(self.address), c_size_t(self.size))
        os.close(self.fd)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
