import pytest

from gpu_checks import CHECKS, check_random_jpegs_and_steps, compare_public_jpegs

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("decoder", ["cpu", "cuda"])
@pytest.mark.parametrize("output", ["torch", "jax"])
@pytest.mark.parametrize("check", CHECKS)
def test_what_gpu_check_runs(check, output, decoder):
    check(output=output, decoder=decoder)


def test_each_level_packs_alike(level):
    check_random_jpegs_and_steps(output="torch", decoder="cuda")


@pytest.mark.parametrize("folder", ["imagenet", "coco", "jpeg"])
def test_public_jpegs(folder, public_data):
    compare_public_jpegs(public_data / folder, output="torch", decoder="cuda")
