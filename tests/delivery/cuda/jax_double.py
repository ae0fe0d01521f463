"""JAX's GPU, on the double: it reads its inputs only when the consumer's stream gets there."""

import ctypes

import jax
import numpy as np

from headrace._delivery.cuda import target, with_jax

_DLPACK_CUDA = 2


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


class Promise:
    def __init__(self, stream, make):
        stream.add(lambda: setattr(self, "_value", np.array(make())))
        self.block_until_ready = stream.mark()

    def __array__(self, dtype=None, copy=None):
        self.block_until_ready()
        return self._value


def install(gpu, monkeypatch):
    real_look_up, real_put = with_jax._look_up, jax.device_put

    def look_up(*arguments):
        images = Promise(gpu.consumer, lambda: real_look_up(*arguments)[0])
        return images, images

    def device_put(value, *arguments, **options):
        is_images = isinstance(value, np.ndarray) and value.ndim >= 4 and not options
        return value if is_images else real_put(value, *arguments, **options)

    def from_dlpack(exported, *, copy):
        assert exported.__dlpack_device__() == (_DLPACK_CUDA, 0)
        capsule = exported.__dlpack__(stream=7)  # as JAX calls it
        pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        tensor = _DLTensor.from_address(pointer(capsule, b"dltensor"))
        assert list(tensor.dtype) == [1, 8, 1, 0]
        return np.ndarray(tensor.shape[: tensor.ndim], np.uint8, gpu.block_at(tensor.data))

    monkeypatch.setattr(target, "_has_gpu", lambda framework: True)
    monkeypatch.setattr(with_jax, "gpus", lambda: jax.local_devices(backend="cpu"))
    monkeypatch.setattr(with_jax, "_look_up", look_up)
    monkeypatch.setattr(jax, "device_put", device_put)
    monkeypatch.setattr(jax.dlpack, "from_dlpack", from_dlpack)
