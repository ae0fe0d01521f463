"""Compressed data that is larger than the cache."""

from collections import Counter

import numpy as np
import pytest

import headrace as hr
from headrace._sources.tables.blobs import Packed

from support import joined
from writers import write_table

GROUPS, ROWS, ROW_BYTES = 40, 20, 2000
GROUP_GB = ROWS * ROW_BYTES / 1e9


@pytest.fixture
def source(tmp_path, rng, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_GB", str(20 * GROUP_GB))
    images = [rng.bytes(ROW_BYTES) for _ in range(GROUPS * ROWS)]
    return hr.Parquet(write_table(tmp_path / "x.parquet", {"image": images}, ROWS))


def test_the_loader_says_when_it_is_needed(source, caplog):
    hr.Loader(source, batch_size=8)
    hr.Loader(hr.Subset(source, range(10 * ROWS)), batch_size=8, shuffle=True)
    hr.Loader(source, batch_size=8, order=hr.BlockShuffle(source, 5 * GROUP_GB))
    assert not caplog.text
    hr.Loader(source, batch_size=8, shuffle=True)
    assert "order=BlockShuffle(source, gigabytes=0.0002)" in caplog.text
    caplog.clear()
    hr.Loader(source, batch_size=8, order=hr.BlockShuffle(source))
    assert "more than the cache holds" in caplog.text


def test_an_epoch_unpacks_each_block_once(source, monkeypatch):
    unpacked, unpack = Counter(), Packed.unpack
    monkeypatch.setattr(
        Packed, "unpack", lambda part, write: (unpacked.update([part.number]), unpack(part, write))
    )
    loader = hr.Loader(source, batch_size=8, order=hr.BlockShuffle(source, 5 * GROUP_GB))
    assert sorted(joined(loader, "_index")) == list(range(len(source)))
    assert unpacked == Counter(range(GROUPS))


@pytest.mark.parametrize("view", [lambda s: s, lambda s: hr.Subset(hr.Concat([s]), range(800))])
def test_blocks_are_mixed_within_a_stretch_and_differ_between_epochs(view, source):
    order = hr.BlockShuffle(view(source), 12 * GROUP_GB)
    first, again, second = (order(0, np.random.default_rng(seed)) for seed in (0, 0, 1))
    assert first.tolist() == again.tolist()
    for stretch in first.reshape(4, -1) // ROWS:
        assert len(set(stretch)) == 10
        assert len(set(stretch[:ROWS])) > 5
    assert set(first[:200] // ROWS) != set(second[:200] // ROWS)


def test_what_is_read_in_place_is_shuffled_completely(photos):
    order = hr.BlockShuffle(hr.Folder(photos), 1e-9)(0, np.random.default_rng(0))
    assert sorted(order) == list(range(23)) != order.tolist()


def test_bad_arguments(source, photos):
    with pytest.raises(ValueError, match="gigabytes must be positive, not 0"):
        hr.BlockShuffle(source, 0)
    with pytest.raises(ValueError, match="a source of 800 samples, not 23"):
        hr.Loader(hr.Folder(photos), batch_size=1, order=hr.BlockShuffle(source))
