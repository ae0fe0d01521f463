"""Living in a process: leaks, exits, Ctrl-C and forks, each in a process of its own."""

import signal
import subprocess
import sys
import textwrap

import pytest

from support import run_python

PRELUDE = """
import os, signal, sys, time, threading, warnings
signal.alarm(290)  # a hang fails the test
import headrace as hr
folder = hr.Folder(sys.argv[1])
many = hr.Concat([folder] * 500)
steps = [hr.RandomResizedCrop(64), hr.Normalize()]

def stuck_after_first_batch():
    def hang(sample, rng):
        if sample["label"] >= 4:
            time.sleep(3600)
        return sample
    # Unlike files, whose reads overlap, a list's samples reach one thread in order.
    samples = [(folder[0]["image"], n) for n in range(20)]
    return hr.Loader(samples, [*steps, hr.Map(hang)], batch_size=4, threads=1)

def stuck_stream():
    def samples():
        yield from [folder[0]] * 4
        time.sleep(3600)
    return hr.Loader(hr.Stream(samples), steps, batch_size=4)
"""


def run(photos, code):
    """The code's waits last an hour, so ending at all shows that nothing waited for them."""
    return run_python("-c", PRELUDE + textwrap.dedent(code), photos)


@pytest.mark.parametrize("loader", ["kept", "new()"])
def test_breaking_out_of_a_thousand_loops_leaks_nothing(loader, photos):
    code = f"""
        def new():
            return hr.Loader(many, steps, batch_size=8, shuffle=True, threads=2)
        def usage(loops):
            for _ in range(loops):
                for batch in {loader}:
                    break
            time.sleep(0.2)
            pages = int(open("/proc/self/statm").read().split()[1])
            print(len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), pages)
        kept = new()
        usage(200)
        usage(1000)
        """
    before, after = ([int(n) for n in line.split()] for line in run(photos, code).splitlines())
    assert after[:2] == before[:2]
    # A tenth of what one lost batch a loop would come to.
    assert (after[2] - before[2]) * 4096 < 100 * (8 * 3 * 64 * 64 * 4)


@pytest.mark.parametrize(
    "loader",
    [
        "hr.Loader(many, steps, batch_size=64, prefetch=100)",
        "hr.Loader(many, [hr.Resize((900, 900)), hr.Map(lambda s, rng: s), *steps], batch_size=4)",
        "stuck_after_first_batch()",
        "stuck_stream()",
    ],
)
def test_a_program_that_ends_mid_epoch_exits_silently(loader, photos):
    assert run(photos, f"loop = iter({loader}); next(loop); print('done')") == "done\n"


def test_a_read_that_never_ends_does_not_hold_up_the_exit(photos, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.jpg").write_bytes((photos / "class0/00.jpg").read_bytes())
    code = """
        os.remove(folder.root / "b.jpg"); os.mkfifo(folder.root / "b.jpg")
        loop = iter(hr.Loader(folder, steps, batch_size=1, threads=2)); next(loop); print("done")
        """
    assert run(tmp_path, code) == "done\n"


@pytest.mark.parametrize("loader", ["stuck_after_first_batch()", "stuck_stream()"])
def test_ctrl_c_gives_one_keyboard_interrupt(loader, photos):
    code = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
for batch in {loader}:
    threading.Timer(0.3, print, ["waiting"], {{"flush": True}}).start()
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PRELUDE + code, photos], **pipes) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
    assert errors.count("Traceback") == 1
    assert errors.endswith("\nKeyboardInterrupt\n")


def test_after_a_fork_new_loops_work_and_running_ones_raise(photos):
    code = """
        warnings.simplefilter("ignore", DeprecationWarning)
        def make():
            return hr.Loader(many, steps, batch_size=16, shuffle=True, prefetch=20)
        reference = make()
        reference.set_epoch(1)
        expected = reference.peek()["image"].tobytes()
        loader = make()
        loop = iter(loader)
        for _ in range(20):
            batch = next(loop)
            if os.fork() == 0:
                try:
                    next(loop)
                except hr.Error as error:
                    assert "forked" in str(error)
                else:
                    sys.exit("the inherited loop went on")
                assert batch["image"].std() > 0
                assert {loader.peek()["image"].tobytes() for _ in range(2)} == {expected}
                del batch, loop
                assert next(iter(loader))["image"].tobytes() == expected
                assert len(next(iter(make()))["image"]) == 16
                loader.close()
                sys.exit(0)
            assert os.wait()[1] == 0
        print(len(next(loop)["image"]))
        """
    assert run(photos, code) == "16\n"


def test_it_uses_no_shared_memory_and_imports_no_framework(photos):
    code = """
        loop = iter(hr.Loader(many, steps, batch_size=64))
        batch = next(loop)
        print([line for line in open("/proc/self/maps") if line.split()[1] == "rw-s"])
        print({"torch", "jax", "typer", "rich"} & set(sys.modules))
        """
    assert run(photos, code) == "[]\nset()\n"
