"""Programs that end while requests to a bucket are under way."""

import signal
import subprocess
import sys

import pytest

from support import run_python, wait_for


@pytest.mark.parametrize(
    ("fault", "opening"), [(503, "WebDataset"), ("silent", "WebDataset"), ("silent", "CSV")]
)
def test_ctrl_c_ends_a_program_that_waits_to_open(fault, opening, web, as_s3):
    web.fault = lambda request: fault
    program = (
        "import signal, headrace as hr; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"hr.{opening}('s3://b/x')"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as child:
        try:
            assert wait_for(lambda: web.requests, 120)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=25)[1]
        finally:
            child.kill()


# Python is slow to shut down, as it is with a framework loaded, so replies come in meanwhile. An
# exit handler can still read.
ENDS_MID_EPOCH = """if True:
    import atexit, sys, time, headrace as hr
    atexit.register(lambda: print(len(next(iter(loader()))["image"])))

    class SlowToEnd:
        def __del__(self, sleep=time.sleep):
            sleep(1)

    def loader():
        return hr.Loader(source, batch_size=1, prefetch=8)

    source = hr.CSV(sys.argv[1])
    sys.kept = SlowToEnd()
    next(loop := iter(loader()))
"""


@pytest.mark.parametrize("seconds", [0, 0.7, 3600])
def test_a_program_that_ends_with_requests_under_way_exits_silently(seconds, web, as_s3, tmp_path):
    def delay_all_but_the_first(request):
        web.stopped.wait(0 if request.path == "/b/0.jpg" else seconds)

    web.files, web.fault = {f"b/{n}.jpg": b"image" for n in range(12)}, delay_all_but_the_first
    (tmp_path / "list.csv").write_text("image\n" + "".join(f"s3://{key}\n" for key in web.files))
    assert run_python("-c", ENDS_MID_EPOCH, tmp_path / "list.csv") == "1\n"
