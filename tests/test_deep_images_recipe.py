"""The programs of docs/deep-images.md."""

import numpy as np
import tifffile
import torch
from numpy.testing import assert_allclose
from PIL import Image

from doc_pages import blocks, run_blocks


def test_satellite_tiles_and_depth(photos, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    means = 500 + 300 * np.arange(13)
    for n in range(12):
        (folder := tmp_path / f"tiles/class{n % 3}").mkdir(parents=True, exist_ok=True)
        tile = rng.normal(means, 100, (64, 64, 13)).astype(np.uint16)
        tifffile.imwrite(folder / f"{n}.tif", tile, photometric="minisblack", planarconfig="contig")
    (tmp_path / "photos").symlink_to(photos)
    for path in photos.glob("*/*"):
        depth = (tmp_path / "depth" / path.relative_to(photos)).with_suffix(".npy")
        depth.parent.mkdir(parents=True, exist_ok=True)
        np.save(depth, np.full(Image.open(path).size[::-1], 2.5))
    model = torch.nn.Sequential(torch.nn.Conv2d(13, 3, 64), torch.nn.Flatten())

    names = run_blocks(blocks("deep-images"), model=model)

    assert_allclose(names["mean"], means, atol=3)
    images = names["batch"]["image"]
    assert images.shape == (12, 13, 64, 64)
    assert images.mean((0, 2, 3)).abs().max() < 0.05
    assert model[0].weight.grad.any()
    assert names["depth"].dtype == np.float32
    assert set(names["depth"][~np.isnan(names["depth"])]) == {2.5}
