from delivery.frameworks.jobs import PROGRAMS, reports, run, torchrun


def test_a_share_that_no_other_rank_completes_is_an_error(tmp_path):
    run(*torchrun(2), PROGRAMS / "with_rank_0_alone.py", cwd=tmp_path)
    first, second = reports(tmp_path)
    errors = {name: error for name, error in first.items() if error}
    assert "the same shuffle= and seed=" in errors.pop("seeds")
    assert "peek()" in errors.pop("look by 0")
    assert "peek()" in errors.pop("look by 1")
    assert list(errors) == [
        "alone",
        "alone after that",
        "split stream",
        "alone after a look by all",
    ]
    for error in errors.values():
        assert "1/2 of the samples" in error
        assert "shard=(0, 1)" in error
        assert "shard=(rank, world)" in error
    assert not any(second.values())
