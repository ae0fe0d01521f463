from concurrent.futures import ThreadPoolExecutor

from delivery.frameworks.jobs import PROGRAMS, expected_steps, free_port, reports, run


def test_the_shard_is_found_from_jax(tmp_path):
    address = f"127.0.0.1:{free_port()}"

    def run_rank(rank):
        variables = {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
        run(PROGRAMS / "with_jax.py", address, rank, cwd=tmp_path, **variables)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(run_rank, range(2)))
    for rank, report in enumerate(reports(tmp_path)):
        assert rank or "shard=(0, 1)" in report.pop("alone")
        assert report == {"jax": expected_steps(rank), "numpy": expected_steps(rank)}
