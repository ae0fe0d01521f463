"""torch's CUDA calls, on the double. Tensors are real ones whose operations are queued.

Memory goes back to its stream's pool as soon as a tensor is dropped, as in torch's caching
allocator, unless `record_stream` has named a stream that is still behind.
"""

import contextlib
import inspect
import math
import weakref

import torch

_VIEWS = {"view", "split", "__getitem__", "__len__", "numel", "data_ptr", "dim", "size"}
_QUEUED = {"copy_", "add", "index_select"}


def checked_against(real):
    """The real function must take the same arguments."""

    def decorate(fake):
        def call(*arguments, **options):
            inspect.signature(real).bind(*arguments, **options)
            return fake(*arguments, **options)

        return call

    return decorate


class Pinned(torch.Tensor):
    pass


class OnGpu(torch.Tensor):
    cuda = None

    def __repr__(self):
        return f"OnGpu({self.shape})"

    def record_stream(self, stream):
        self.cuda.record_stream(self, stream)

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        name, options = function.__name__, options or {}
        if name == "__get__":
            name = function.__self__.__name__
            if name in ("is_cuda", "device"):
                return name == "is_cuda" or cls.cuda.device_of(arguments[0])
        elif name not in _VIEWS:
            with torch._C.DisableTorchFunctionSubclass():
                if name in _QUEUED:
                    return cls.cuda.queue(function, arguments, options)
                return getattr(cls.cuda, name)(*arguments, **options)
        return super().__torch_function__(function, types, arguments, options)


class TorchDouble:
    def __init__(self, gpu, monkeypatch):
        self.gpu, self.current, self.index = gpu, gpu.consumer, 0
        self._uses = {}  # for each block: its device, and the other streams that use it
        self._pool, self._reserved = [], 0
        self._real_empty = torch.empty
        cuda = self

        class Stream:
            @checked_against(torch.cuda.Stream.__new__)
            def __init__(self, device=None, priority=0):
                self.cuda_stream = gpu.new_stream()
                self.queue = gpu.streams[self.cuda_stream]

            @checked_against(torch.cuda.Stream.wait_stream)
            def wait_stream(self, stream):
                self.queue.add(stream.queue.mark())

        class Event:
            @checked_against(torch.cuda.Event.__new__)
            def __init__(self, blocking=False):
                pass

            @checked_against(torch.cuda.Event.record)
            def record(self, stream):
                self._wait = stream.queue.mark()

            def synchronize(self):
                self._wait()

        @checked_against(torch.cuda.current_stream)
        def current_stream(device=None):
            stream = object.__new__(Stream)
            stream.queue = cuda.current
            return stream

        @checked_against(torch.cuda.stream)
        @contextlib.contextmanager
        def stream(stream):
            before, cuda.current = cuda.current, stream.queue
            try:
                yield
            finally:
                cuda.current = before

        fakes = {
            "Stream": Stream,
            "Event": Event,
            "current_stream": current_stream,
            "stream": stream,
            "device": lambda device: contextlib.nullcontext(),
            "is_available": lambda: True,
            "device_count": lambda: 2,
            "current_device": lambda: self.index,
            "set_device": lambda index: setattr(self, "index", getattr(index, "index", index)),
            "memory_reserved": lambda: self._reserved,
            "_sleep": lambda cycles: None,
        }
        for name, fake in fakes.items():
            monkeypatch.setattr(torch.cuda, name, fake)
        monkeypatch.setattr(torch, "empty", self.empty)
        monkeypatch.setattr(torch.Tensor, "pin_memory", lambda t: t.clone().as_subclass(Pinned))
        monkeypatch.setattr(Pinned, "to", lambda *given, **options: self.to(*given, **options))
        monkeypatch.setattr(OnGpu, "cuda", self)

    def empty(self, shape, *, dtype=None, device="cpu", pin_memory=False):
        if torch.device(device).type == "cpu":
            tensor = self._real_empty(shape, dtype=dtype)
            return tensor.as_subclass(Pinned) if pin_memory else tensor
        shape = (shape,) if isinstance(shape, int) else shape
        size = math.prod(shape) * dtype.itemsize
        block = self._take(max(size, dtype.itemsize))
        self._uses[block.ctypes.data] = torch.device(device), (users := [])
        held = block[:]  # lives as long as any view of the tensor
        weakref.finalize(held, self._give_back, block, self.current, users)
        return torch.from_numpy(held)[:size].view(dtype).view(shape).as_subclass(OnGpu)

    def _give_back(self, block, stream, users):
        self._pool.append((block, stream, [(user, user.queued) for user in users]))

    def _take(self, size):
        for number, (block, stream, ends) in enumerate(self._pool):
            idle = all(user.done >= end for user, end in ends)
            if len(block) == size and stream is self.current and idle:
                return self._pool.pop(number)[0]
        self._reserved += size
        return self.gpu.allocate(size)

    def _block_of(self, tensor):
        with torch._C.DisableTorchFunctionSubclass():
            return self.gpu.block_at(tensor.untyped_storage().data_ptr())

    def _unowned(self, value):
        """The same memory, which queued work must not keep from being reused."""
        if not isinstance(value, OnGpu):
            assert isinstance(value, Pinned) or not isinstance(value, torch.Tensor), "not pinned"
            return value
        flat = torch.from_numpy(self._block_of(value))
        flat = flat[: len(flat) // value.itemsize * value.itemsize].view(value.dtype)
        return flat.as_strided(value.shape, value.stride(), value.storage_offset())

    def queue(self, function, arguments, options):
        if function.__name__ == "copy_":
            assert options == {"non_blocking": True}
        given = [self._unowned(value) for value in arguments]
        named = {name: self._unowned(value) for name, value in options.items()}
        # As on a GPU, this fails now and not when it runs.
        written = options.get("out", arguments[0])
        assert torch.is_inference_mode_enabled() or not written.is_inference()

        def run():
            with torch.inference_mode():
                function(*given, **named)

        self.current.add(run)
        return written

    def device_of(self, tensor):
        return self._uses[self._block_of(tensor).ctypes.data][0]

    def to(self, tensor, device, non_blocking):
        copy = self.empty(tensor.shape, dtype=tensor.dtype, device=device)
        return copy.copy_(tensor, non_blocking=non_blocking)

    def clone(self, tensor):
        copy = self.empty(tensor.shape, dtype=tensor.dtype, device=self.device_of(tensor))
        return self.queue(torch.Tensor.copy_, (copy, tensor), {"non_blocking": True})

    def cpu(self, tensor):
        self.current.mark()()
        return self._unowned(tensor).clone()

    def sum(self, tensor):
        return self.cpu(tensor).sum()

    def record_stream(self, tensor, stream):
        self._uses[self._block_of(tensor).ctypes.data][1].append(stream.queue)
