"""`device` and `decoder` as a user meets them."""

import multiprocessing
import pickle
import re
import runpy
import sys

import numpy as np
import pytest
import torch

import headrace as hr

from gpu_checks import TRAIN, assert_same, compare
from support import PROJECT, numbered, run_python

ON_GPU = {"batch_size": 4, "output": "torch", "device": "cuda"}
without_a_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")


@without_a_gpu
@pytest.mark.parametrize("output", ["torch", "jax"])
@pytest.mark.parametrize("decoder", ["cpu", "cuda"])
def test_without_cuda_it_is_an_error_at_once(output, decoder):
    with pytest.raises(hr.Error, match=f'device="cuda:0", but {output} found no GPU'):
        hr.Loader(numbered(1), batch_size=1, output=output, device="cuda:0", decoder=decoder)


def test_no_cuda_library_is_loaded_for_the_cpu():
    code = """
import sys, numpy, headrace as hr
hr.Loader([(numpy.zeros((2, 2, 3), "uint8"), 0)], [hr.Normalize()], batch_size=1).peek()
print(*sys.modules, open("/proc/self/maps").read())
"""
    loaded = run_python("-c", code)
    assert "headrace._loader" in loaded
    assert not re.search(
        r"(?<!\.)\b(cuda\.|torch|jax)|libcu(?!rl)|libnv", loaded.replace("with_", "")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "cuda"}, 'needs output="torch" or "jax"'),
        ({"decoder": "cuda"}, 'pass device="cuda" too'),
        ({"decoder": "mixed"}, "'cpu' or 'cuda', not 'mixed'"),
        ({"device": "cuda:x"}, "'cuda', 'cuda:N' or 'cpu', not 'cuda:x'"),
    ],
)
def test_arguments_that_do_not_go_together(options, message):
    with pytest.raises(ValueError, match=message):
        hr.Loader(numbered(1), batch_size=1, **options)


def test_a_missing_extra_names_its_command(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "headrace\[cuda\]"'):
        hr.Loader(numbered(1), decoder="cuda", **ON_GPU)
    assert hr.Loader(numbered(1), [hr.Normalize()], **ON_GPU).peek()["image"].is_cuda


def test_arrays_go_to_the_gpu_that_is_current_when_a_loop_starts(gpu):
    loader = hr.Loader(numbered(4), [hr.Normalize()], **ON_GPU)
    assert not gpu.streams
    assert loader.peek()["image"].device == torch.device("cuda:0")
    torch.cuda.set_device(1)
    [batch] = loader
    devices = {name: str(value.device) for name, value in batch.items()}
    assert devices == {"image": "cuda:1", "label": "cuda:1", "_index": "cpu", "_valid": "cuda:1"}
    named = hr.Loader(numbered(4), **ON_GPU | {"device": torch.device("cuda", 0)})
    assert named.peek()["label"].device == torch.device("cuda:0")


def test_a_gpu_that_is_not_there(gpu):
    with pytest.raises(hr.Error, match='device="cuda:2", but torch found only 2 GPUs'):
        hr.Loader(numbered(1), **ON_GPU | {"device": "cuda:2"}).peek()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_started_loader_pickles_and_refuses_a_fork(gpu, photos):
    loader = hr.Loader(hr.Folder(photos), TRAIN, decoder="cuda", **ON_GPU)
    assert_same(loader.peek(), pickle.loads(pickle.dumps(loader)).peek())
    running = iter(loader)
    next(running)

    def in_child():
        with pytest.raises(hr.Error, match='"spawn"'):
            next(iter(loader))
        loader.close()

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert next(running)["_index"].tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize(
    ("steps", "decoder", "text", "on_cpu"),
    [
        (TRAIN, "cpu", "on cuda: only Normalize", {}),
        (TRAIN, "cuda", "on cuda: that pass", {}),
        ([hr.Map(lambda s, rng: s, decode=False), *TRAIN], "cuda", "on cuda: that pass", {}),
        ([hr.Map(lambda s, rng: s), *TRAIN], "cuda", "CPU decodes", {"decoded for a Map": 23}),
        ([], "cuda", "on cuda: the arrays of the other fields", {}),
    ],
)
def test_explain_and_stats_say_what_runs_where(steps, decoder, text, on_cpu, gpu, photos):
    loader = hr.Loader(hr.Folder(photos), steps, decoder=decoder, **ON_GPU)
    assert text in loader.explain()
    assert len(list(loader)) == 6
    assert loader.stats().on_cpu == on_cpu


def test_lists_of_arrays_go_along(gpu):
    lists = [np.arange(2 * n, dtype=np.float32).reshape(n, 2) for n in (3, 0, 1)]
    loader = hr.Loader(numbered(1), **ON_GPU)
    loader.peek()
    batch = {"boxes": lists, "mixed": [lists[0], np.arange(2)], "_index": np.arange(3)}
    moved = loader._convert(batch)
    assert all(item.is_cuda for item in moved["boxes"] + moved["mixed"])
    assert_same(moved, batch)


@pytest.mark.parametrize("decoder", ["cpu", "cuda"])
@pytest.mark.parametrize("output", ["torch", "jax"])
def test_streams_and_views(output, decoder, gpu, photos):
    folder = hr.Folder(photos)
    sources = [hr.Stream(lambda: iter(folder)), hr.Concat([folder, hr.Subset(folder, [3, 1])])]
    for source in sources:
        compare(source, TRAIN, output=output, decoder=decoder, last="pad")


@pytest.mark.parametrize(
    ("example", "arguments"),
    [
        ("flat_folder", ["--image_size", "32", "--data_dir", "{photos}"]),
        ("tfrecord_imagenet", ["--epochs", "1", "--folder", "{photos}"]),
        ("cassandra_imagenet", ["--batch_size", "8", "--folder", "{photos}"]),
        ("csv_labels", ["-images_folder", "{photos}", "-mos_file", "list.csv"]),
    ],
)
def test_examples_use_their_ranks_gpu(example, arguments, gpu, photos, tmp_path, monkeypatch):
    (tmp_path / "list.csv").write_text("image,label1,label2\nclass0/00.jpg,1,2.5\n")
    monkeypatch.chdir(tmp_path)
    for name, value in {"LOCAL_RANK": "1", "RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    given = [argument.format(photos=photos) for argument in arguments]
    monkeypatch.setattr(sys, "argv", [example, *given, "--device", "cuda", "--decoder", "cuda"])
    runpy.run_path(PROJECT / f"examples/{example}.py", run_name="__main__")
    assert "decode_blocks" in gpu.launched
    assert {str(device) for device, _ in gpu.torch._uses.values()} == {"cuda:1"}


@pytest.mark.parametrize(
    "example", sorted((PROJECT / "examples").glob("*.py")), ids=lambda p: p.stem
)
def test_every_example_takes_both_options(example):
    assert re.search(r"--device.*--decoder", run_python(example, "--help"), re.DOTALL)
