"""Where Buckets gets images' sizes from: fields, headers and the cache."""

import io
import os
import zlib

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

import headrace as hr
from headrace import _native
from headrace._sampling.sizes import image_sizes
from headrace._sources.samples import to_source
from headrace._steps import PillowDecode
from headrace._steps.fused import FusedSteps

from support import encode, picture, pillow_image, segment
from writers import tar_bytes, write_samples, write_table

XMP = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def sizes(source, decode=None):
    return image_sizes(to_source(source), FusedSteps(decode or hr.Decode(), True)).tolist()


def upright(files):
    return [list(pillow_image(file).size[::-1]) for file in files]


def folder_of(files, root):
    root.mkdir(exist_ok=True)
    for n, file in enumerate(files):
        (root / f"{n:04}.jpg").write_bytes(file)
    return hr.Folder(root)


def with_late_exif(png):
    exif = Image.Exif()
    exif[0x112] = 8
    chunk = b"eXIf" + exif.tobytes()[6:]
    framed = (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    return png[:-12] + framed + png[-12:]


@pytest.fixture(scope="module")
def native_files():
    """Those whose headers need no Pillow."""
    rng = np.random.default_rng(0)

    def pixels():
        return picture(rng, *rng.integers(9, 90, 2))

    jpeg = encode(pixels(), orientation=6)
    return [
        *(encode(pixels(), form, orientation=n) for form in ("JPEG", "PNG") for n in range(1, 9)),
        encode(pixels(), progressive=True, orientation=5),
        encode(Image.fromarray(pixels()).convert("CMYK"), orientation=7),
        encode(pixels(), xmp=XMP),
        jpeg[:2] + segment(0xE5, bytes(60_000)) * 3 + jpeg[2:],
        with_late_exif(encode(picture(rng, 150, 170, "noise"), "PNG")),
        encode(picture(rng, 150, 170, "noise"), "PNG"),
        encode(pixels(), "WEBP"),
        encode(picture(rng, 1100, 3), "WEBP", lossless=True),
        encode(np.dstack([own := pixels(), own[..., 0]]), "WEBP"),
    ]


@pytest.fixture(scope="module")
def files(native_files):
    pixels = picture(np.random.default_rng(1), 20, 31)
    others = [encode(pixels, form, orientation=6) for form in ("WEBP", "TIFF")]
    return [*native_files, *others, encode(pixels, "BMP"), encode(pixels, "GIF")]


@pytest.fixture
def reads(monkeypatch):
    """The number of samples in each native reading of headers."""
    counts, real = [], _native.image_sizes

    def counting(index, numbers, exif):
        counts.append(len(numbers))
        return real(index, numbers, exif)

    monkeypatch.setattr(_native, "image_sizes", counting)
    return counts


def test_headers_give_pillows_upright_sizes(files, tmp_path):
    folder = folder_of(files, tmp_path)
    paths = sorted(tmp_path.iterdir())
    cells = [{"image": {"bytes": None, "path": str(path)}} for path in paths]
    for source in (folder, files, paths, cells, [Image.open(io.BytesIO(f)) for f in files]):
        assert sizes(source) == upright(files)


@pytest.mark.parametrize("decode", [hr.Decode(exif=False), PillowDecode()], ids=["ours", "Pillow"])
def test_without_exif_they_are_what_decoding_gives(files, tmp_path, decode):
    folder = folder_of(files, tmp_path)
    assert sizes(folder) != sizes(folder, decode)
    decoded = hr.Loader(folder, [decode], batch_size=1)
    assert sizes(folder, decode) == [list(batch["image"].shape[2:]) for batch in decoded]


def test_the_usual_formats_need_no_pillow_and_a_cut_off_header_gives_no_wrong_size(native_files):
    for file, size in zip(native_files, upright(native_files), strict=True):
        data = np.frombuffer(file, np.uint8)
        assert _native.image_size(data, True) == size
        for end in range(1, min(len(file), 400)):
            assert sorted(_native.image_size(data[:end], True)) in ([0, 0], sorted(size))


def test_only_the_first_bytes_of_a_file_are_read(rng, tmp_path):
    def bytes_read():
        with open("/proc/self/io") as counts:
            return int(counts.readline().split()[1])

    noise = picture(rng, 600, 700, "noise")
    folder = folder_of([encode(noise, form) for form in ("JPEG", "PNG", "WEBP")], tmp_path)
    sizes(folder, hr.Decode(exif=False))  # which imports what it needs
    before = bytes_read()
    assert sizes(folder) == [[600, 700]] * 3
    assert bytes_read() - before < 50_000 < min(len(sample["image"]) for sample in folder) / 2


def test_pixels():
    images = [np.zeros((5, 7), "u1"), np.zeros((2, 5, 7, 3), "u1"), torch.zeros(3, 5, 7).byte()]
    assert sizes([{"image": image} for image in images]) == [[5, 7]] * 3


def test_many_bands():
    def tiff(array, **options):
        tifffile.imwrite(file := io.BytesIO(), array, photometric="minisblack", **options)
        return file.getvalue()

    first, last = np.zeros((13, 40, 50), "u2"), np.zeros((40, 50, 13), "u2")
    images = [first, last, tiff(first), tiff(last), tiff(last, planarconfig="contig")]
    floats = hr.Decode(dtype="float32", mode="unchanged")
    assert sizes(images, floats) == [[40, 50]] * 5


def test_a_changed_file_is_read_again_with_only_its_group(rng, tmp_path, reads):
    wide = encode(picture(rng, 8, 16), orientation=1)
    folder = folder_of([wide] * 200, tmp_path)
    assert sizes(folder) == sizes(hr.Folder(tmp_path)) == [[8, 16]] * 200
    assert sum(reads) == 200
    before = os.stat(path := tmp_path / "0070.jpg")
    path.write_bytes(wide.replace(b"\x01\x12\0\3\0\0\0\1\0\1", b"\x01\x12\0\3\0\0\0\1\0\6"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert sizes(folder) == [[8, 16]] * 70 + [[16, 8]] + [[8, 16]] * 129
    assert sum(reads) == 264


@pytest.mark.parametrize(
    ("kind", "compression"), [("Arrow", None), ("Arrow", "zstd"), ("Parquet", "snappy")]
)
def test_a_changed_container_or_another_column_is_read_again(
    files, tmp_path, reads, kind, compression
):
    path, source = tmp_path / f"x.{kind.lower()}", getattr(hr, kind)
    for own in (files, files[::-1]):
        write_table(path, {"a": own, "b": own[::-1]}, compression=compression)
        for _ in range(2):
            assert sizes(source(path, image="a", fields=[])) == upright(own)
            assert sizes(source(path, image="b", fields=[])) == upright(own[::-1])
    assert len(reads) == 4


def test_each_choice_of_a_tars_member_has_its_own_sizes(files, tmp_path):
    (tmp_path / "x.tar").write_bytes(tar_bytes({"0.a.jpg": files[0], "0.b.jpg": files[1]}))
    for name, file in zip(("a.jpg", "b.jpg"), files, strict=False):
        assert sizes(hr.WebDataset(tmp_path, image=name, fields=[])) == upright([file])


def test_each_choice_of_a_records_feature_has_its_own_sizes(files, tmp_path):
    write_samples(tmp_path, [{"a": files[0], "b": files[1]}], shards=1)
    for name, file in zip("ab", files, strict=False):
        assert sizes(hr.TFRecord(tmp_path, image=name, fields=[])) == upright([file])


@pytest.mark.parametrize("fault", ["damaged", "full", "no folder"])
def test_a_bad_cache_costs_only_time(files, tmp_path, cache, monkeypatch, fault):
    folder = folder_of(files, tmp_path / "images")
    if fault == "damaged":
        sizes(folder)
        [entry] = (path for path in cache.iterdir() if path.is_file())
        entry.write_bytes(entry.read_bytes()[:-4] + b"\1\0\0\0")
    elif fault == "full":
        monkeypatch.setenv("HEADRACE_CACHE_GB", "0")
    else:
        monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "images/0000.jpg/cache"))
    assert sizes(folder) == sizes(folder) == upright(files)


def test_a_subset_reads_only_its_own_samples(files, tmp_path, reads):
    picked = [5, 2, 5, 9]
    source = hr.Concat([hr.Subset(folder_of(files, tmp_path), picked), files[:2]])
    assert sizes(source) == upright([*(files[n] for n in picked), *files[:2]])
    assert reads == [3]


def test_an_object_store(files, bucket):
    objects = {f"{n:04}.jpg": file for n, file in enumerate(files)}
    assert sizes(hr.Folder(bucket.put(objects))) == upright(files)
    cached = hr.Folder(bucket.url)
    cached._client.read = None  # any request would fail
    assert sizes(cached) == upright(files)
    bucket.put({"0000.jpg": files[1]})
    assert sizes(hr.Folder(bucket.url)) == upright([files[1], *files[1:]])


@pytest.mark.parametrize("names", [("height", "width"), ("HEIGHT", "Width")])
def test_fields_come_first_and_headers_replace_unusable_ones(files, tmp_path, names, reads):
    heights = [7, "7", 7.0, None, 0, -3, "unknown", 0.5, float("nan"), 1e30]
    expected = [[7, 9]] * 3 + upright(files[:1]) * 7
    samples = [{"image": files[0], names[0]: height, names[1]: 9} for height in heights]
    assert sizes(samples) == expected
    (tmp_path / "0.jpg").write_bytes(files[0])
    rows = "".join(f"0.jpg,{'' if height is None else height},9\n" for height in heights)
    (tmp_path / "x.csv").write_text(f"image,{','.join(names)}\n{rows}")
    assert (
        sizes(hr.CSV(tmp_path / "x.csv", fields={n: hr.Field(dtype=str) for n in names}))
        == expected
    )
    assert reads == [7]


def test_fields_of_containers(files, tmp_path, reads):
    columns = {"image": files[:3], "height": [7, None, 5], "width": [9, 9, 4]}
    expected = [[7, 9], *upright(files[1:2]), [5, 4]]
    assert sizes(hr.Parquet(write_table(tmp_path / "x.parquet", columns))) == expected
    samples = [{"image/encoded": file, "image/height": 7, "image/width": 9} for file in files]
    write_samples(tmp_path / "records", samples)
    assert sizes(hr.TFRecord(tmp_path / "records")) == [[7, 9]] * len(files)
    assert reads == [1]


def test_the_columns_of_ones_own_source_spare_its_samples():
    class Own(hr.Source):
        fetched = 0

        def __len__(self):
            return 50

        def __getitem__(self, index):
            self.fetched += 1
            return {"image": b"", "height": index + 1, "width": index + 1}

        def read_column(self, name, indices):
            return indices + 1

    assert sizes(source := Own()) == [[n, n] for n in range(1, 51)]
    assert source.fetched == 1


def test_images_that_only_a_map_can_decode_need_fields():
    steps = [hr.Map(lambda s, rng: s | {"image": np.zeros((4, 8, 3), "u1")}, decode=False)]
    steps.append(hr.Buckets([(4, 4), (2, 4)]))
    with pytest.raises(hr.SourceError, match='give the source the fields "width" and "height"'):
        hr.Loader([b"secret"], steps, batch_size=1)
    described = [{"image": b"secret", "height": 4, "width": 8}]
    assert hr.Loader(described, steps, batch_size=1).peek()["image"].shape == (1, 3, 2, 4)
