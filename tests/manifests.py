"""Small manifests, beside files that each hold their own name."""

from numpy.testing import assert_array_equal

import headrace as hr

NAMES = ["a.jpg", "b c.png", "d.JPG"]


def open_manifest(folder, text, files=NAMES, saved_as="utf-8", **options):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    (folder / "list.csv").write_bytes(text.encode(saved_as))
    return hr.CSV(folder / "list.csv", **options)


def assert_batch(source, names, fields):
    batch = hr.Loader(source, batch_size=100).peek()
    assert [bytes(image).decode() for image in batch.pop("image")] == names
    assert list(batch) == [*fields, "_index", "_valid"]
    for name, expected in fields.items():
        for column in (batch[name], source.column(name)):
            assert type(column) is type(expected)
            assert_array_equal(column, expected, strict=True)
