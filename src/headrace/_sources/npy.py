"""Reads .npy files from untrusted bytes."""

import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray


class BadValueError(Exception):
    pass


def is_npy(value: bytes | None) -> bool:
    return bool(value and value.startswith(npy.MAGIC_PREFIX))


def read_npy(data: bytes) -> NDArray[Any]:
    array = view_npy(data)
    return array.astype(array.dtype.newbyteorder("="), "C")


def view_npy(data: bytes) -> NDArray[Any]:
    """Unlike `np.load`, checks the header's shape against the data before it allocates."""
    file = io.BytesIO(data)
    try:
        old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if dtype.kind not in "biufc":
            raise ValueError(f"it holds {dtype}, not numbers, and pickles are never loaded")
        if math.prod(shape) * dtype.itemsize != len(data) - file.tell():
            raise ValueError(f"its bytes don't fit its shape {shape}")
        values = np.frombuffer(memoryview(data)[file.tell() :], dtype)
        return values.reshape(shape, order="F" if fortran else "C")
    except Exception as error:  # NumPy's header parser raises all kinds
        raise BadValueError(f"is no usable .npy file: {error}") from None
