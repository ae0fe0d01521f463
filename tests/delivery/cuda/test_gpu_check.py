"""As much of `make gpu-check` as runs without a GPU."""

import re

import pytest
import torch

import gpu_check
import gpu_checks
from support import PROJECT, run_python


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
def test_it_fails_without_a_gpu():
    assert "No GPU was found" in run_python(PROJECT / "tools/gpu_check.py", status=1)


def test_a_failed_check_fails_it_and_the_others_still_run(gpu, monkeypatch, capsys):
    def check_nonsense(**where):
        raise AssertionError

    monkeypatch.setattr(gpu_checks, "CHECKS", [check_nonsense, gpu_checks.check_fields])
    assert not gpu_check.compare("torch", ["cuda"], with_public_files=False)
    assert re.search(r"FAILED .*check_nonsense\nok .*check_fields", capsys.readouterr().out)


def test_its_training_benchmark_runs_on_the_cpu(photos):
    options = "--device=cpu", "--models=resnet18", "--batch-size=2", "--batches=1", "--rounds=1"
    output = run_python(PROJECT / "benchmarks/training.py", photos, *options)
    assert re.search(r"\| none.* \(100%\) \|.*\| DataLoader \| \d+ \(", output, re.DOTALL)


def test_its_benchmark_runs_on_the_cpu():
    options = "--device", "cpu", "--batches", 1, "--rounds", 1
    output = run_python(PROJECT / "benchmarks/gpu.py", *options)
    rows = re.findall(r"\| (.+) \| ([\d,]+) \| ([\d.]+) \|", output)
    rates = {name: (int(rate.replace(",", "")), float(times)) for name, rate, times in rows}
    [nvjpeg] = (rate for name, (rate, _) in rates.items() if name.startswith("nvJPEG"))
    rate, times = rates['Headrace, decoder="cpu"']
    assert times == pytest.approx(rate / nvjpeg, rel=0.01, abs=0.06)
