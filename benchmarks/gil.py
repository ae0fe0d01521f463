"""Measures how long this process's threads hold the GIL. Run it to check it against known loads.

CPython signals one condition variable when a thread has taken the GIL, and another when it drops
it. A small preloaded library wraps `pthread_cond_signal`, and adds up each thread's CPU time from
the one to the other. So it counts native code that holds the GIL too, on any thread, and leaves out
the time that a holder loses to other processes. Each hold costs it two readings of the clock.

    gil.preload()  # first thing in the program
    before = gil.held_seconds()
"""

import ctypes
import functools
import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_LIBRARY = Path(__file__).resolve().parents[1] / "build/gil_meter.so"
_SOURCE = r"""
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

static pthread_cond_t *taken, *dropped;
static double held;  // the GIL's own mutex guards it
static thread_local pthread_cond_t* latest;
static thread_local double since = -1;

static double now() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec + time.tv_nsec * 1e-9;
}

extern "C" int pthread_cond_signal(pthread_cond_t* condition) {
  static void* const versioned = dlvsym(RTLD_NEXT, "pthread_cond_signal", "GLIBC_2.3.2");
  static void* const real = versioned ? versioned : dlsym(RTLD_NEXT, "pthread_cond_signal");
  latest = condition;
  if (condition == dropped && since >= 0) held += now() - since;
  const int status = reinterpret_cast<int (*)(pthread_cond_t*)>(real)(condition);
  if (condition == taken) since = now();
  return status;
}

// Finds the two variables by dropping the GIL and taking it again.
extern "C" bool start_meter(void* (*drop)(), void (*take)(void*)) {
  void* state = drop();
  pthread_cond_t* on_drop = latest;
  take(state);
  taken = latest, dropped = on_drop, since = now();
  return taken != dropped;
}

extern "C" double held_seconds() { return held + now() - since; }
"""


def preload() -> None:
    """Starts this program again with the library, unless it has it. Its children inherit it."""
    if str(_LIBRARY) in (others := os.environ.get("LD_PRELOAD", "")):
        return
    _LIBRARY.parent.mkdir(exist_ok=True)
    draft = _LIBRARY.with_suffix(f".{os.getpid()}")
    flags = "-O2", "-shared", "-fPIC", "-fno-threadsafe-statics", "-xc++", "-", "-ldl"
    subprocess.run(["c++", *flags, "-o", draft], input=_SOURCE.encode(), check=True)
    draft.replace(_LIBRARY)
    os.execve(sys.executable, sys.orig_argv, os.environ | {"LD_PRELOAD": f"{_LIBRARY} {others}"})


@functools.cache
def _meter() -> ctypes.PyDLL:
    meter, python = ctypes.PyDLL(str(_LIBRARY)), ctypes.pythonapi
    meter.start_meter.restype, meter.held_seconds.restype = ctypes.c_bool, ctypes.c_double
    if not meter.start_meter(python.PyEval_SaveThread, python.PyEval_RestoreThread):
        raise RuntimeError("the GIL can't be measured: call gil.preload() first")
    return meter


def held_seconds() -> float:
    """The CPU time of all threads while they held the GIL, since the first call."""
    return float(_meter().held_seconds())


def _check() -> None:
    data = bytes(1 << 20)

    def spin() -> float:
        start = time.thread_time()
        sum(n * n for n in range(20_000))
        return time.thread_time() - start

    def digest() -> float:
        hashlib.sha256(data)  # which drops the GIL
        return 0

    loads: dict[str, Callable[[], float]] = {
        "Python alone": spin,
        "hashing alone": digest,
        "both in turn": lambda: spin() + digest(),
    }
    print("| load, on 4 threads | CPU, ms | known to hold the GIL, ms | measured, ms |")
    for name, load in loads.items():
        cpu, held = time.process_time(), held_seconds()
        with ThreadPoolExecutor(4) as pool:
            runs = [pool.submit(lambda own: sum(own() for _ in range(100)), load) for _ in range(4)]
        known = sum(run.result() for run in runs)
        figures = time.process_time() - cpu, known, held_seconds() - held
        print(f"| {name} | " + " | ".join(f"{1e3 * seconds:.1f}" for seconds in figures) + " |")


if __name__ == "__main__":
    preload()
    _check()
