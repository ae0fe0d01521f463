"""Python's own sequences as sources, and how their fields are batched."""

import io

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image

import headrace as hr

from support import encode, picture, pillow_pixels, transform

DOT = np.zeros((1, 1, 3), np.uint8)


def column(values, batch_size=None):
    samples = [{"image": DOT, "x": value} for value in values]
    return [batch["x"] for batch in hr.Loader(samples, batch_size=batch_size or len(values))]


def test_every_form_of_image(rng):
    data = encode(picture(rng, 12, 17), "PNG", orientation=6)
    pixels = pillow_pixels(data)
    forms = [
        data,
        np.frombuffer(data, np.uint8),
        Image.open(io.BytesIO(data)),
        pixels,
        np.asfortranarray(pixels),
        torch.tensor(pixels),
    ]
    for ours in transform(forms, [hr.Decode()]):
        assert_array_equal(ours, pixels)
    assert_array_equal(transform([pixels[..., 1]], [hr.Decode()])[0], pixels[..., [1, 1, 1]])


def test_samples_may_share_a_pillow_image_that_is_not_yet_loaded(rng):
    data = encode(picture(rng, 300, 300), orientation=3)
    samples = [(Image.open(io.BytesIO(data)), 0)] * 8
    [batch] = hr.Loader(samples, [hr.Decode()], batch_size=8, threads=4, layout="HWC")
    assert_array_equal(batch["image"], [pillow_pixels(data)] * 8)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 300], np.array([1, 300], np.int64)),
        ([1, 0.1], np.array([1, 0.1], np.float64)),
        ([True, False], np.array([True, False])),
        ([np.uint8(1), np.uint8(2)], np.array([1, 2], np.uint8)),
        ([np.int32(1), 2], np.array([1, 2], np.int32)),
        ([np.float32(1), 0.5, 3], np.array([1, 0.5, 3], np.float32)),
        ([np.float32(1), 0.1], np.array([1, 0.1], np.float64)),
        ([np.float32(1), 2**24 + 1], np.array([1, 2**24 + 1], np.float64)),
        ([np.uint8(1), 300], np.array([1, 300], np.int64)),
        ([np.uint8(1), np.int8(-1)], np.array([1, -1], np.int16)),
        ([np.uint64(2**60 + 1), np.int64(-1)], np.array([2**60 + 1, -1], np.int64)),
        ([1, 2**63], np.array([1, 2**63], np.uint64)),
        ([True, 2], np.array([1, 2], np.int64)),
        ([np.nan, 1], np.array([np.nan, 1])),
        ([torch.ones(2), torch.zeros(2)], np.array([[1, 1], [0, 0]], np.float32)),
    ],
)
def test_numbers_keep_their_type(values, expected):
    assert_array_equal(column(values)[0], expected, strict=True)


@pytest.mark.parametrize("values", [["a", "b"], [b"a", b"b"], [[1], [2]], [[1], []], [None, {}]])
def test_text_and_lists_come_as_lists_whatever_their_lengths(values):
    assert column(values) == [values]


def test_all_batches_have_the_same_types():
    assert [batch.dtype for batch in column([0.5, 1, 2, 3], batch_size=2)] == [np.float64] * 2


@pytest.mark.parametrize(
    "values", [[2**53 + 1, 0.5], [-1, 2**63], [1, 2**64], [1, None], [1, "3"], [0.5, 10**400]]
)
def test_values_that_no_number_type_holds_come_as_a_list(values):
    assert column(values) == [values]


def test_no_number_is_changed_by_its_neighbours_or_an_earlier_batch(rng):
    pool = [0, 1, -1, 300, 0.1, 0.5, True, 2**24 + 1, 2**53 + 1, 2**63, 1e300, np.float16(0.1)]
    pool += [np.float32(0.1), np.uint8(200), np.int8(-5), np.int64(2**62 + 1), np.uint64(2**64 - 1)]
    for _ in range(150):
        values = [pool[n] for n in rng.integers(len(pool), size=6)]
        ours = [x for batch in column(values, batch_size=2) for x in batch]
        assert [np.asarray(x).item() for x in ours] == [np.asarray(x).item() for x in values]


GRID = np.arange(24).reshape(4, 6)
ARRAYS = {
    "contiguous": ([GRID, GRID + 1], "i8"),
    "alone": ([GRID], "i8"),
    "read-only": ([np.frombuffer(b"ab", "u1"), np.frombuffer(b"cd", "u1")], "u1"),
    "strided": ([GRID[:, ::2], GRID[::-1, 1::2]], "i8"),
    "one in Fortran order": ([GRID, np.asfortranarray(GRID + 1)], "i8"),
    "broadcast": ([np.broadcast_to(n, (2, 3)) for n in range(2)], "i8"),
    "empty": ([np.zeros((0, 4), "f4")] * 2, "f4"),
    "no axes": ([np.array(1, "i2"), np.array(2, "i2")], "i2"),
    "bool": ([GRID > 3, GRID % 2 == 0], "?"),
    "half": ([(GRID / 7).astype("f2")] * 2, "f2"),
    "complex": ([GRID * 1j, GRID + 2j], "c16"),
    "two widths": ([GRID.astype("u1"), -GRID.astype("i2")], "i2"),
    "two types of one width": ([GRID.astype("i4"), (GRID / 2).astype("f4")], "f8"),
    "bool and bytes": ([GRID > 3, GRID.astype("u1")], "u1"),
    "two byte orders": ([GRID.astype(">u2"), GRID.astype("<u2")], "u2"),
}


@pytest.mark.parametrize(("arrays", "dtype"), ARRAYS.values(), ids=ARRAYS)
def test_arrays_are_stacked_into_a_writable_copy(arrays, dtype):
    [ours] = column(arrays)
    assert_array_equal(ours, np.stack(arrays).astype(dtype), strict=True)
    assert (ours.flags.writeable, ours.flags.c_contiguous, ours.flags.aligned) == (True,) * 3
    assert not any(np.shares_memory(ours, array) for array in arrays)


def test_arrays_of_two_types_keep_their_values():
    [ours] = column([np.int64([2**53 + 1, 0]), np.float32([0.5, 1])])
    assert [row.tolist() for row in ours] == [[2**53 + 1, 0], [0.5, 1]]
    [ours] = column([np.int64([2**24 + 1, 0]), np.float32([0.5, 1])])
    assert_array_equal(ours, np.array([[2**24 + 1, 0], [0.5, 1]]), strict=True)


@pytest.mark.parametrize("wrap", [list, lambda samples: hr.Stream(lambda: samples)])
@pytest.mark.parametrize(
    "label", [np.uint8(3), np.int32(3), torch.tensor(3, dtype=torch.int16), np.uint8([3])]
)
def test_an_integer_label_is_int64(wrap, label):
    [batch] = hr.Loader(wrap([(DOT, label)] * 2), batch_size=2)
    assert (batch["label"].dtype, batch["label"].ravel().tolist()) == (np.int64, [3, 3])


def test_a_field_that_some_samples_lack_is_a_list_with_none():
    samples = [{"image": DOT} | ({"text": f"t{n}"} if n in (2, 3, 4) else {}) for n in range(8)]
    texts = [batch["text"] for batch in hr.Loader(samples, batch_size=3)]
    assert texts == [[None, None, "t2"], ["t3", "t4", None], [None, None]]
    assert hr.Samples(samples).column("text") == [text for batch in texts for text in batch]


@pytest.mark.parametrize("odd", [{"image": DOT}, (DOT, None)])
def test_a_missing_label_is_one_bad_sample(odd):
    loader = hr.Loader([odd, (DOT, 1), (DOT, 2), odd], batch_size=3, on_error="skip")
    assert [batch["label"].tolist() for batch in loader] == [[1, 1, 2], [2]]
    assert [error.index for error in loader.errors] == [0, 3]


def test_a_misfit_spoils_only_its_own_batch():
    samples = [{"image": DOT, "x": np.zeros(size), "y": 0} for size in (1, 2, 3, 3)]
    loop = iter(hr.Loader(samples, batch_size=2))
    with pytest.raises(hr.SampleError):
        next(loop)
    assert next(loop)["x"].shape == (2, 3)


def test_arrays_of_varying_length_say_what_to_do():
    with pytest.raises(hr.SampleError, match=r"sample 1: .*\(3,\), others \(2,\).*as a list"):
        column([np.zeros(2), np.zeros(3)])


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"image": DOT}, 'it has no "label"'),
        ({"caption": ""}, r"is none of \['caption'\]"),
        (7, "not int"),
        (("cat.jpg", 0), r"\(cat.jpg\): .*No such file"),
        ((torch.zeros(3, 8, 8), 0), r"float32 of shape \(3, 8, 8\).*no steps"),
        ((torch.zeros(3, 8, 3, dtype=torch.uint8), 0), r"\(C, H, W\) or \(H, W, C\)"),
    ],
)
def test_a_malformed_sample(sample, message):
    with pytest.raises(hr.SampleError, match=f"^sample 1.*{message}"):
        list(hr.Loader([(DOT, 0), sample], [hr.Decode()], batch_size=2))


def test_what_is_no_source():
    with pytest.raises(TypeError, match=r"pass Folder\('photos'\)"):
        hr.Loader("photos", batch_size=1)
    with pytest.raises(TypeError, match="not generator"):
        hr.Loader((n for n in range(3)), batch_size=1)
    with pytest.raises(hr.SourceError, match="no samples"):
        hr.Loader([], batch_size=1)
