"""Opens a file like COCO's instances_train2017.json, beside pycocotools, each in a new process."""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

IMAGES, ANNOTATIONS, ROUNDS = 118_287, 860_001, 3

# What is imported is not timed. The result is seconds of wall and CPU time, and MB of memory.
_PROGRAM = """
import sys, time, json
from {module} import COCO
wall, cpu = time.perf_counter(), time.process_time()
opened = COCO({arguments})
times = time.perf_counter() - wall, time.process_time() - cpu
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps([*times, *(int(status[name].split()[0]) / 1000 for name in ("VmHWM", "VmRSS"))]))
"""
_THEIRS = _PROGRAM.format(module="pycocotools.coco", arguments="sys.argv[2]")
_BOXES = _PROGRAM.format(module="headrace", arguments="*sys.argv[1:]")
_MASKS = _PROGRAM.format(
    module="headrace", arguments="*sys.argv[1:], fields=['boxes', 'labels', 'masks']"
)


def write_annotations(samples: Path, path: Path) -> None:
    """The samples' images and annotations, many times over, in the real file's mixed order."""
    content, rng = json.loads(samples.read_text()), random.Random(0)
    images, annotations = content["images"], content["annotations"]
    content["images"] = [
        rng.choice(images) | {"id": n, "file_name": f"{n:012}.jpg"} for n in range(IMAGES)
    ]
    content["annotations"] = [
        rng.choice(annotations) | {"id": n, "image_id": rng.randrange(IMAGES)}
        for n in range(ANNOTATIONS)
    ]
    path.write_text(json.dumps(content, separators=(",", ": ")))


def measure(program: str, path: Path, cache: Path) -> list[float]:
    command = [sys.executable, "-c", program, str(path.parent), str(path)]
    variables = os.environ | {"HEADRACE_CACHE": str(cache)}
    printed = subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE).stdout
    return list(json.loads(printed.splitlines()[-1]))


def main() -> None:
    results: dict[str, list[list[float]]] = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "instances.json")
        write_annotations(Path(sys.argv[1], "coco/annotations/instances_train2017.json"), path)
        print(f"{IMAGES:,} images, {ANNOTATIONS:,} annotations, {path.stat().st_size / 1e6:.0f} MB")
        programs = {"pycocotools": _THEIRS, "boxes": _BOXES, "with masks": _MASKS}
        programs |= {"boxes, cached": _BOXES, "with masks, cached": _MASKS}
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as cache:
                for name, program in programs.items():
                    results.setdefault(name, []).append(measure(program, path, Path(cache)))
    print(f"{'':20}{'seconds':>9}{'CPU':>7}{'times as fast':>15}{'peak MB':>9}{'held MB':>9}")
    for name, rounds in results.items():
        wall, cpu, peak, held = map(median, zip(*rounds, strict=True))
        ratio = median(a[0] / b[0] for a, b in zip(results["pycocotools"], rounds, strict=True))
        print(f"{name:20}{wall:9.2f}{cpu:7.2f}{ratio:15.1f}{peak:9.0f}{held:9.0f}")


if __name__ == "__main__":
    main()
