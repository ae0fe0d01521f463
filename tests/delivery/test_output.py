import os

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from support import joined, numbered, run_python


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


def test_jax_rounds_no_large_float():
    def column(value):
        samples = [{"image": b"", "x": x} for x in (value, np.nan)]
        return hr.Loader(samples, batch_size=2, output="jax").peek()["x"]

    assert (column(0.1)[0], column(2.0**30)[0]) == (np.float32(0.1), 2**30)
    with pytest.raises(hr.Error, match="'x' has values that JAX's float32 can't hold"):
        column(1700000030.5)


def test_a_jax_step_runs_where_its_weights_are():
    code = """if True:
        import jax, numpy as np, headrace as hr
        samples = [(np.ones((4, 4, 3), "u1"), 1)]
        batch = hr.Loader(samples, [hr.Decode()], batch_size=1, output="jax").peek()
        step = jax.jit(lambda weights, batch: weights + batch["image"].mean() * batch["_valid"])
        print(step(jax.device_put(np.ones(3), jax.devices()[1]), batch).device.id, end=" ")
        with jax.default_device(jax.devices()[1]):
            print(step(np.ones(3), batch).device.id)
    """
    variables = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    assert run_python("-c", code, env=os.environ | variables).split()[-2:] == ["1", "1"]
