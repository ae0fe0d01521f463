"""Builds Headrace, and proves its CUDA path on a real GPU. It needs no network.

It compares the GPU with the CPU bit for bit, stresses the hand-over, trains with the manual's
loops, runs compute-sanitizer if that is installed, and then the benchmark. The public files are
used if HEADRACE_TEST_DATA names them.
"""

import argparse
import importlib
import logging
import os
import shutil
import subprocess
import sys
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

PROJECT = Path(__file__).parents[1]
INSTALLED = PROJECT / "build/gpu/installed"
PARTS = ["torch", "jax", "training", "compute-sanitizer", "benchmark"]
DATA = os.environ.get("HEADRACE_TEST_DATA")


def find_gpu() -> str:
    torch = importlib.import_module("torch") if find_spec("torch") else None
    if not torch or not torch.cuda.is_available():
        cause = f"torch {torch.__version__} sees none" if torch else "this Python has no torch"
        raise SystemExit(f"No GPU was found: {cause}.")
    return f"{torch.cuda.get_device_name()}, torch {torch.__version__}"


def build() -> None:
    offline = "--no-index", "--no-deps", "--no-build-isolation"
    places = f"-Cbuild-dir={INSTALLED.parent / 'cmake'}", "--target", str(INSTALLED)
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--upgrade"
    subprocess.run([*pip, *offline, *places, str(PROJECT)], check=True)


def compare(part: str, decoders: list[str], with_public_files: bool) -> bool:
    """Runs every check, whatever became of those before."""
    output, module = ("torch", "gpu_training") if part == "training" else (part, "gpu_checks")
    found = importlib.import_module(module)
    checks: dict[str, Callable[..., None]] = {check.__name__: check for check in found.CHECKS}
    if DATA and with_public_files and part != "training":
        for name in ("imagenet", "coco", "jpeg"):
            checks[f"public {name}"] = partial(found.compare_public_jpegs, Path(DATA, name))
    passed = True
    for decoder in decoders:
        for name, check in checks.items():
            try:
                check(output=output, decoder=decoder)
                verdict = "ok"
            except Exception:
                sys.excepthook(*sys.exc_info())
                passed, verdict = False, "FAILED"
            print(f'{verdict:6} {output}, decoder="{decoder}": {name}', flush=True)
    return passed


def run_parts(parts: list[str]) -> dict[str, str]:
    """Each part has its own process, because a kernel's fault ends a context."""
    paths = [str(INSTALLED), str(PROJECT / "tests"), os.environ.get("PYTHONPATH")]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }

    def run(*command: object, **more: str) -> str:
        status = subprocess.run(list(map(str, command)), env=environment | more).returncode
        return "FAILED" if status else "passed"

    this = sys.executable, __file__, "--compare"

    def with_jax() -> str:
        has_jax = find_spec("jax") and any(find_spec(f"jax_cuda{n}_plugin") for n in (12, 13))
        return run(*this, "jax") if has_jax else "left out: JAX for CUDA is not installed"

    def sanitized() -> str:
        if not (program := shutil.which("compute-sanitizer")):
            return "left out: it is not installed"
        sanitizer = program, "--error-exitcode", 1, "--report-api-errors", "no"
        if run(*sanitizer, sys.executable, "-c", "import torch; torch.ones(1).cuda()") == "FAILED":
            return "left out: it fails here even without Headrace"
        # Without torch's cache, each buffer is an allocation of its own, with guarded ends.
        return run(*sanitizer, *this, "torch", "--brief", PYTORCH_NO_CUDA_MEMORY_CACHING="1")

    def benchmark() -> str:
        verdict = run(sys.executable, PROJECT / "benchmarks/gpu.py", *filter(None, [DATA]))
        if verdict == "FAILED" or not (DATA and find_spec("torchvision")):
            return verdict
        return run(sys.executable, PROJECT / "benchmarks/training.py", Path(DATA, "imagenet"))

    with_torch, training = (partial(run, *this, part) for part in ("torch", "training"))
    runners: list[Callable[[], str]]
    runners = [with_torch, with_jax, training, sanitized, benchmark]
    return {part: runner() for part, runner in zip(PARTS, runners, strict=True) if part in parts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--compare", choices=PARTS[:3], help="run that part here, without building")
    parser.add_argument(
        "--brief", action="store_true", help='with --compare: only decoder="cuda", no public files'
    )
    args = parser.parse_args()
    if args.compare:
        warnings.simplefilter("ignore")  # Pillow's, of the damaged files
        logging.disable()
        for module in ("uploader", "with_torch") if args.brief else ():  # no room to overrun into
            vars(importlib.import_module(f"headrace._delivery.cuda.{module}"))["with_headroom"] = (
                int
            )
        decoders = ["cuda"] if args.brief else ["cpu", "cuda"]
        raise SystemExit(not compare(args.compare, decoders, not args.brief))
    print(gpu := find_gpu(), flush=True)
    build()
    verdicts = run_parts(args.parts)
    print(f"\nOn {gpu}:", *(f"  {part}: {verdict}" for part, verdict in verdicts.items()), sep="\n")
    raise SystemExit("FAILED" in verdicts.values())


if __name__ == "__main__":
    main()
