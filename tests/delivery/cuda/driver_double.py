"""CUDA's driver, on the double."""

import ctypes.util
import functools

import pytest
from cuda.bindings import driver
from cuda.pathfinder import DynamicLibNotFoundError

_REAL = {name: getattr(driver, name) for name in dir(driver) if name.startswith("cu")}
_NEED_NO_CONTEXT = ("cuInit", "cuDevice", "cuCtxPush")
_unchecked = set() if ctypes.util.find_library("cuda") else set(_REAL)


class DriverDouble:
    def __init__(self, gpu, monkeypatch):
        self._gpu, self.contexts, self._marks = gpu, [], {}
        self.allocations = set()
        for name in dir(self):
            if name.startswith("cu"):
                monkeypatch.setattr(driver, name, functools.partial(self._call, name))

    def _call(self, name, *arguments):
        if name in _unchecked:
            # The real binding converts its arguments before it looks for the driver.
            _unchecked.remove(name)
            with pytest.raises(DynamicLibNotFoundError):
                _REAL[name](*arguments)
        assert self.contexts or name.startswith(_NEED_NO_CONTEXT), f"{name} has no context"
        return driver.CUresult.CUDA_SUCCESS, getattr(self, name)(*arguments)

    def cuInit(self, flags):
        pass

    def cuDeviceGet(self, ordinal):
        return driver.CUdevice(ordinal)

    def cuDevicePrimaryCtxRetain(self, device):
        return driver.CUcontext(1 + int(device))

    def cuDeviceGetAttribute(self, attribute, device):
        return {"MAJOR": 9, "MINOR": 0}[attribute.name.rpartition("_")[2]]

    def cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def cuCtxPopCurrent(self):
        return self.contexts.pop()

    def cuModuleLoadData(self, image):
        self._cubin = image
        return driver.CUmodule(1)

    def cuModuleGetFunction(self, module, name):
        return driver.CUfunction(self._cubin.index(b".text." + name + b"\0"))

    def cuLaunchKernel(self, function, tiles, *rest):
        *geometry, stream, (values, types), extra = rest
        assert (geometry[:2], geometry[3:], extra) == ([1, 1], [1, 1, 0], 0)
        assert 0 < tiles < 2**31
        assert [ctypes.sizeof(kind) for kind in types] == [8, 8, 8, 8, 4]
        name = self._cubin[int(function) :].partition(b"\0")[0].removeprefix(b".text.")
        self._gpu.launch(name.decode(), tiles, geometry[2], stream, values)

    def cuStreamCreateWithPriority(self, flags, priority):
        assert flags == driver.CUstream_flags.CU_STREAM_NON_BLOCKING
        return driver.CUstream(self._gpu.new_stream())

    def cuEventCreate(self, flags):
        self._marks[handle := len(self._marks) + 1] = lambda: None
        return driver.CUevent(handle)

    def cuEventRecord(self, event, stream):
        self._marks[int(event)] = self._gpu.streams[stream].mark()

    def cuEventSynchronize(self, event):
        self._marks[int(event)]()

    def cuMemAlloc(self, size):
        return driver.CUdeviceptr(self.cuMemHostAlloc(size, 0))

    def cuMemHostAlloc(self, size, flags):
        self.allocations.add(address := self._gpu.allocate(size).ctypes.data)
        return address

    def cuMemFree(self, address):
        self.allocations.remove(address)
        self._gpu.free(address)

    cuMemFreeHost = cuMemFree

    def cuMemcpyHtoDAsync(self, to, source, size, stream):
        def copy():
            self._gpu.block_at(to)[:size] = self._gpu.block_at(source)[:size]

        self._gpu.streams[stream].add(copy)

    cuMemcpyDtoHAsync = cuMemcpyHtoDAsync
