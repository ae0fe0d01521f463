import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from support import joined, numbered


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_jax_gets_the_same_batches_and_may_keep_them(dtype, photos):
    def batches(output):
        steps = [hr.RandomResizedCrop(16), hr.Normalize(dtype=dtype)]
        return list(hr.Loader(hr.Folder(photos), steps, batch_size=2, output=output))

    ours, plain = batches("jax"), batches("numpy")
    assert all(isinstance(value, jax.Array) for value in ours[0].values())
    assert ours[0]["image"].dtype == dtype
    for name in plain[0]:
        assert_array_equal(joined(ours, name), joined(plain, name))


def test_jax_never_wraps_a_number():
    samples = [(np.zeros((1, 1, 3), np.uint8), 2**40)]
    with pytest.raises(hr.Error, match="'label' has values that JAX's int32 can't hold"):
        hr.Loader(samples, batch_size=1, output="jax").peek()


def test_as_tuple(photos):
    loader = hr.Loader(numbered(3), [hr.Decode()], batch_size=3, as_tuple=("label", "image"))
    [(labels, images)] = loader
    assert (labels.tolist(), images.shape) == ([0, 1, 2], (3, 3, 1, 1))
    with pytest.raises(ValueError, match=r"names 'label', but batches have only \['image', '_in"):
        hr.Loader(hr.Folder(photos / "class0"), batch_size=1, as_tuple=("image", "label"))
    with pytest.raises(ValueError, match="names 'target'"):
        hr.Loader(numbered(3), batch_size=1, as_tuple=["target"]).peek()
