"""Waits, and the reuse of memory."""

import gc
import weakref

import pytest
import torch

import headrace as hr
from headrace._delivery.cuda import uploader, with_jax
from headrace._delivery.cuda.driver import Block
from headrace._delivery.cuda.uploader import KernelUploader, Uploader
from headrace._executors.local import LocalBatch
from headrace._executors.self_check import check_gpu

from delivery.cuda.torch_double import OnGpu
from gpu_checks import TRAIN, assert_same, check_damaged_jpegs, check_hand_over

pytestmark = pytest.mark.usefixtures("gpu")
PATHS = [(output, decoder) for output in ("torch", "jax") for decoder in ("cpu", "cuda")]


def on_gpu(photos, decoder="cuda", **options):
    options = {"batch_size": 4, "output": "torch", "device": "cuda"} | options
    return hr.Loader(hr.Folder(photos), TRAIN, decoder=decoder, **options)


def on_cpu(photos, **options):
    return on_gpu(photos, "cpu", device="cpu", **options)


@pytest.mark.parametrize("eager", [True])
@pytest.mark.parametrize(("output", "decoder"), PATHS)
def test_a_side_stream_that_is_far_ahead_of_the_consumer(output, decoder):
    check_hand_over(output, decoder)


@pytest.mark.parametrize(
    ("owner", "wait", "eager", "check", "output", "decoder"),
    [
        (lambda: OnGpu, "record_stream", True, check_hand_over, "torch", "cpu"),
        (lambda: OnGpu, "record_stream", False, check_hand_over, "torch", "cuda"),
        (lambda: torch.cuda.Stream, "wait_stream", False, check_hand_over, "torch", "cpu"),
        (lambda: torch.cuda.Stream, "wait_stream", False, check_hand_over, "torch", "cuda"),
        (lambda: torch.cuda.Event, "synchronize", False, check_hand_over, "torch", "cpu"),
        (lambda: torch.cuda.Event, "synchronize", False, check_damaged_jpegs, "torch", "cuda"),
        (lambda: Uploader, "_wait_for", False, check_hand_over, "jax", "cpu"),
        (lambda: Uploader, "_wait_for", False, check_damaged_jpegs, "jax", "cuda"),
        (lambda: Block, "wait_for_readers", False, check_hand_over, "jax", "cuda"),
    ],
)
def test_the_double_notices_a_missing_wait(owner, wait, check, output, decoder, monkeypatch):
    monkeypatch.setattr("headrace._executors.lazy.check_gpu", lambda *given: None)
    monkeypatch.setattr(owner(), wait, lambda *given: None)
    with pytest.raises(AssertionError, match="Arrays are not equal"):
        check(output=output, decoder=decoder)


@pytest.mark.parametrize("decoder", ["cpu", "cuda"])
def test_the_next_batch_is_queued_before_the_training_step(decoder, photos, gpu):
    batches = iter(on_gpu(photos, decoder, prefetch=2))
    next(batches)
    (second, _), (third, _) = batches._loop._ahead
    executor = batches._loader._executor.running
    second.wait(), third.wait()
    next(batches)
    assert executor.backend._uploads[third.job.native.id].sent
    assert gpu.consumer.done == 1, "only the first use's comparison may wait for the consumer"


@pytest.mark.parametrize("output", ["torch", "jax"])
def test_a_reply_is_read_only_after_the_next_batch_is_launched(output, photos, gpu, monkeypatch):
    for module in (uploader, with_jax):  # a buffer that grows waits for the whole stream
        monkeypatch.setattr(module, "with_headroom", lambda size: 8 * size)
    loader = on_gpu(photos, output=output)
    loader.peek()
    launched, at_each_reply = [], []
    queue, read, send = KernelUploader._queue, KernelUploader.decode_failures, LocalBatch.send

    def read_and_look(*given, **options):
        failures = read(*given, **options)
        unfinished = sum(stream.queued - stream.done for stream in gpu.streams.values())
        at_each_reply.append((len(launched), unfinished > 0))
        return failures

    def send_only_when_waited_for(pending, waits):
        """As when the CPU is the bottleneck. Waiting without a limit keeps the test untimed."""
        if waits:
            pending.wait()
            send(pending, waits=True)

    monkeypatch.setattr(
        KernelUploader, "_queue", lambda *given: launched.append(1) or queue(*given)
    )
    monkeypatch.setattr(KernelUploader, "decode_failures", read_and_look)
    monkeypatch.setattr(LocalBatch, "send", send_only_when_waited_for)
    assert len(list(loader)) == 6
    assert at_each_reply[:-1] == [(count, True) for count in range(2, 7)]


@pytest.mark.parametrize(("output", "decoder"), PATHS)
def test_only_the_output_is_allocated_for_each_batch(output, decoder, photos, monkeypatch):
    loader = on_gpu(photos, decoder, output=output, batch_size=23, prefetch=0)
    loader.peek()
    stream = loader._executor.running.backend.stream
    blocks = dict(getattr(stream, "_blocks", {}))
    monkeypatch.setattr(stream, "new_buffer", None)
    for _ in range(3):
        loader.peek()
    assert all(stream._blocks[name] is block for name, block in blocks.items())


@pytest.mark.parametrize(("decoder", "ahead"), [("cpu", 2), ("cuda", 4)])
def test_how_many_batches_are_made_ahead_by_default(decoder, ahead, photos):
    next(batches := iter(on_gpu(photos, decoder)))
    assert len(batches._loop._ahead) == ahead


@pytest.mark.parametrize(("output", "decoder"), PATHS)
def test_a_dropped_loader_needs_no_garbage_collection_to_free_its_memory(output, decoder, photos):
    loader = on_gpu(photos, decoder, output=output)
    loader.peek()
    gc.disable()
    try:
        assert len(list(loader)) == 6
        stream = weakref.ref(loader._executor.running.backend.stream)
        del loader
        assert stream() is None
    finally:
        gc.enable()


def test_a_dropped_loader_calls_no_cuda_and_its_memory_is_freed_later(photos, gpu):
    def start():
        loader = on_gpu(photos, output="jax")
        batches = iter(loader)
        return loader, [next(batches), next(batches)]

    loader, kept = start()
    before = set(gpu.driver.allocations)
    del loader
    gc.collect()
    assert gpu.driver.allocations == before != set()
    start()[0].close()
    for ours, theirs in zip(kept, on_cpu(photos, output="jax"), strict=False):
        assert_same(ours, theirs)
    assert not gpu.driver.allocations


@pytest.mark.parametrize("decoder", ["cpu", "cuda"])
def test_a_loader_may_start_in_inference_mode_and_go_on_outside_it(decoder, photos):
    batches, expected = iter(on_gpu(photos, decoder)), iter(on_cpu(photos))
    with torch.inference_mode():
        assert_same(next(batches), next(expected))
    for ours, theirs in zip(batches, expected, strict=True):
        assert_same(ours, theirs)


def test_an_error_while_working_ahead_comes_with_its_own_batch(photos, monkeypatch):
    batches = iter(on_gpu(photos, "cpu"))
    next(batches)
    (second, _), (third, _) = batches._loop._ahead
    second.wait(), third.wait(), second.send(waits=False)

    def refuse(*given):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(batches._loader._executor.running.backend.stream, "upload_images", refuse)
    assert next(batches)["_index"].tolist() == [4, 5, 6, 7]
    with pytest.raises(torch.OutOfMemoryError):
        next(batches)


@pytest.mark.parametrize("fault", ["a wrong pixel", "a needless decode failure"])
def test_a_gpu_that_fails_its_first_comparison_is_refused(fault, photos, gpu, monkeypatch):
    run = gpu._emulator.run

    def run_badly(request, buffers):
        run(request, buffers)
        if fault == "a wrong pixel" and request[0] == "pick_pixels":
            buffers[2][-1] ^= 1
        if fault == "a needless decode failure" and request[0] == "decode_blocks" and not reported:
            reported.append(True)
            buffers[0][4 * 256 * 4 + 16 + 1] = 1  # after the head, for slot 1

    reported = []
    monkeypatch.setattr(gpu._emulator, "run", run_badly)
    with pytest.raises(hr.Error, match=r'from cuda:0 differs from the CPU.*decoder="cpu"'):
        on_gpu(photos).peek()
    assert check_gpu.cache_info().currsize == 0
