"""A mapped file that is cut ends no process, while other bus errors take their usual course."""

import signal

import numpy as np
import pytest

from support import run_python
from writers import write_videos

PRELUDE = """if True:
    import faulthandler, mmap, os, resource, signal, sys
    from headrace import _native
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def lose_page(mapper):
        with open("file", "w+b") as file:
            file.write(b"1" * (1 << 18))
            file.flush()
            mapped = mapper(file.fileno(), 1 << 18)
            file.truncate(1)
        return mapped

    def survive():
        mapped = lose_page(_native.MappedFile)
        array = mapped.array()
        assert not mapped.damaged()
        print(array[0], array[-1], mapped.damaged(), flush=True)
"""
SURVIVED = "49 0 True\n"


def run(code, tmp_path, **options):
    return run_python("-c", f"{PRELUDE}\n{code}", cwd=tmp_path, **options)


@pytest.mark.parametrize("cause", ["lose_page(mmap.mmap)[-1]", "os.kill(os.getpid(), 7)"])
@pytest.mark.parametrize(
    ("steps", "reports"),
    [
        ("survive()", 0),
        ("faulthandler.enable(); survive()", 1),
        ("survive(); faulthandler.enable(); survive()", 1),
        ("survive(); faulthandler.enable(); survive(); faulthandler.disable(); survive()", 0),
    ],
)
def test_other_bus_errors_reach_the_handler_before(steps, reports, cause, tmp_path):
    output = run(f"{steps}; {cause}", tmp_path, status=-signal.SIGBUS)
    assert output.startswith(SURVIVED * steps.count("survive"))
    assert output.count("Fatal Python error: Bus error") == reports


def test_a_forked_child_and_a_handler_that_returns(tmp_path):
    code = """if True:
        signal.signal(signal.SIGBUS, lambda *_: print("mine"))
        survive()
        if not os.fork():
            survive()
            os._exit(0)
        os.wait()
        signal.raise_signal(signal.SIGBUS)
        survive()"""
    assert run(code, tmp_path) == SURVIVED * 2 + "mine\n" + SURVIVED


@pytest.mark.parametrize("io", ["auto", "pread"])
def test_a_clip_file_that_is_cut_while_clips_are_resized(io, tmp_path):
    write_videos(tmp_path / "whole", [np.full((24, 300, 400, 3), 9, np.uint8)])
    # faulthandler is enabled after the sources are opened, so the loaders must put our handler back
    # in front of it. No loader may be running then: see Note [Bus errors] in io/mapping.h.
    code = f"""if True:
        import shutil, headrace as hr
        names = [shutil.copy("whole", f"{{n}}.arrow") for n in range(5)]
        sources = [hr.ArrowClips(name, hop=1) for name in names]
        faulthandler.enable()
        for name, source in zip(names, sources):
            steps = [hr.Resize((600, 800)), hr.Resize((8, 8))]
            options = dict(batch_size=1, prefetch=16, threads=2, io={io!r}, on_error="skip")
            try:
                for batch in hr.Loader(source, steps, **options):
                    assert (batch["image"] == 9).all() and batch["_valid"].all()
                    os.truncate(name, 4096)
            except hr.SourceError as error:
                print(error)"""
    assert run(code, tmp_path).count(".arrow has changed since the source was opened") == 5


def test_an_arrow_file_that_is_cut_while_it_is_opened(tmp_path):
    write_videos(tmp_path / "x.arrow", [np.zeros((4, 300, 400, 3), np.uint8)])
    code = """if True:
        import headrace as hr, pyarrow as pa
        opens = pa.ipc.open_file
        pa.ipc.open_file = lambda *a, **k: os.truncate("x.arrow", 4096) or opens(*a, **k)
        hr.ArrowClips("x.arrow")"""
    assert "x.arrow has changed since the source was opened" in run(code, tmp_path, status=1)
