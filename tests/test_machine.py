import os

import pytest

from headrace._machine import usable_cores, usable_memory


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000\n"}, 64),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "250000 100000\n"}, 3),
        (
            {
                "proc/self/cgroup": "0::/jobs/7\n",
                "sys/fs/cgroup/jobs/7/cpu.max": "900000 100000\n",
                "sys/fs/cgroup/jobs/cpu.max": "400000 100000\n",
            },
            4,
        ),
        (
            {
                "proc/self/cgroup": "5:memory:/docker/ab\n4:cpu,cpuacct:/docker/ab\n",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
            },
            1,
        ),
    ],
)
def test_quotas_limit_the_cores(files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(root=tmp_path) == cores


@pytest.mark.parametrize(
    ("own", "launchers", "ranks", "cores"),
    [(64, 64, 8, 8), (8, 64, 8, 8), (8, 8, 4, 2), (2, 2, 8, 1)],
    ids=["unpinned", "pinned", "in a small container", "more ranks than cores"],
)
def test_local_ranks_share_the_cores(own, launchers, ranks, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(launchers if pid else own)))
    assert usable_cores(ranks, tmp_path) == cores


@pytest.mark.parametrize(
    ("children", "cores"),
    [([1, 1, 8], 12), ([2, 8], 12), ([8, 1], 1), ([1, 7, 1], 1)],
    ids=["two wrappers", "a wrapper with tee", "a pinned launcher", "and Lightning's, wrapped"],
)
def test_a_pinned_rank_keeps_its_cores_behind_wrappers(children, cores, tmp_path, monkeypatch):
    """Each ancestor has so many children. All but the last have this process's 12 of 96 cores."""
    for process, count in enumerate(children, 100):
        (folder := tmp_path / f"proc/{process}/task/{process}").mkdir(parents=True)
        (folder / "children").write_text(" ".join(["5"] * count))
        (tmp_path / f"proc/{process}/status").write_text(f"Name:\tbash\nPPid:\t{process + 1}\n")
    monkeypatch.setattr(os, "getppid", lambda: 100)
    last = 99 + len(children)
    monkeypatch.setattr(os, "sched_getaffinity", lambda p: set(range(96 if p == last else 12)))
    assert usable_cores(8, tmp_path) == cores


@pytest.mark.parametrize(
    ("group", "name"),
    [("0::/job", "job/memory.max"), ("5:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_control_group_limits_the_memory(group, name, tmp_path):
    assert usable_memory(tmp_path) > 2**28
    for path, text in (("proc/self/cgroup", group), (f"sys/fs/cgroup/{name}", "1000000\n")):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    assert usable_memory(tmp_path) == 1000000
