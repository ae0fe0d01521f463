"""Compiles the kernels, which ship as source so that one wheel serves every CUDA version."""

import functools
import importlib
from pathlib import Path
from typing import Any, NamedTuple

from ... import _native
from ..._errors import Error

SOURCE = Path(_native.__file__).with_name("_kernels") / "kernels.cu"


class Compiled(NamedTuple):
    cubin: bytes
    log: str


@functools.cache
def compile_kernels(architecture: str, *more_options: str) -> Compiled:
    # Not through cuda-core, which refuses the older cuda-bindings that torch may have installed.
    nvrtc = importlib.import_module("cuda.bindings.nvrtc")
    options = [f"-arch={architecture}", "-std=c++17", "-default-device", f"-I{SOURCE.parent}"]
    encoded = [option.encode() for option in (*options, *more_options)]

    def result(program: Any, kind: str) -> bytes:
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return bytes(buffer)

    try:
        _, program = nvrtc.nvrtcCreateProgram(SOURCE.read_bytes(), SOURCE.name.encode(), 0, [], [])
    except RuntimeError as error:
        raise _failure(architecture, error) from error
    try:
        [status] = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        log = result(program, "ProgramLog").decode(errors="replace").rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise _failure(architecture, log or status.name)
        return Compiled(result(program, "CUBIN"), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _failure(architecture: str, cause: object) -> Error:
    return Error(
        f"NVRTC could not compile the kernels for {architecture}. If it is missing or too old, "
        f'pip install "cuda-bindings[all]". It said: {cause}'
    )
