"""A source takes videos where it has no image, and only there. Nothing is decoded here."""

import pytest
from numpy.testing import assert_array_equal

import headrace as hr
from headrace._io.stores.client import Client

from support import encode, picture
from writers import tar_bytes, write_samples, write_table

MP4, WEBM = b"\0\0\0\x18ftypisom" + bytes(12), b"\x1a\x45\xdf\xa3" + bytes(12)


def names(source, root):
    return [source.sample_name(n).rpartition(f"{root}/")[2] for n in range(len(source))]


def test_a_folder_without_images_lists_its_videos(place, monkeypatch):
    videos = ["dive/a.AVI", "dive/b.m4v", "dive/more/c.mov", "run/d.MKV", "run/e.mp4", "run/f.webm"]
    root = place(*videos, "labels.csv", "run/e.json", "run/._e.mp4", "run/g.mp4.part")
    listings, names_below = [], Client.names_below

    def counted(client, url, **options):
        listings.append(url)
        return names_below(client, url, **options)

    monkeypatch.setattr(Client, "names_below", counted)
    source = hr.Folder(root)
    assert listings.count(root) == root.startswith("s3:")
    assert names(source, root) == videos
    assert (source.classes, source.column("label").tolist()) == (["dive", "run"], [0] * 3 + [1] * 3)
    assert "6 videos in 2 classes" in repr(source)


@pytest.mark.parametrize("image", ["a.jpg", "a.npy", "a.pfm"])
def test_beside_images_videos_must_be_asked_for(image, place):
    root = place(image, "a.mp4", "b.mp4")
    assert names(hr.Folder(root), root) == [image]
    assert names(hr.Folder(root, extensions=".mp4"), root) == ["a.mp4", "b.mp4"]


def test_a_link_to_frames_may_be_named_after_their_video(tmp_path):
    for folder in ("frames", "root"):
        (tmp_path / folder).mkdir()
    (tmp_path / "frames/1.jpg").touch()
    (tmp_path / "root/a.mp4").symlink_to(tmp_path / "frames")
    assert names(hr.Folder(tmp_path / "root"), tmp_path) == ["root/a.mp4/1.jpg"]


def test_a_folder_of_videos_has_the_checks_of_one_of_images(place):
    root = place("train/a/1.mp4", "train/b/1.mp4", "val/b/1.mp4", "notes/a.rmvb")
    with pytest.raises(hr.SourceError, match="has the splits 'train', 'val'"):
        hr.Folder(root)
    with pytest.raises(hr.SourceError, match="label 0 here and 1 there"):
        hr.Folder(f"{root}/val")
    with pytest.raises(
        hr.SourceError, match=r"and no videos: .* \.mp4 .*a\.rmvb, pass extensions="
    ):
        hr.Folder(f"{root}/notes")
    with pytest.raises(hr.SourceError, match=r"^no videos in"):
        hr.Folder(f"{root}/train", extensions="webm")


FILES = ["Yo Yo/v_1.avi", "dive/v_2.MP4"]
IDS = ["1.webm", "2.webm"]
MANIFESTS = {
    "Kinetics": ("Yo Yo/v_1.avi 7\ndive/v_2.MP4 8\n", FILES, {"label": [7, 8]}),
    "UCF101's test list": ("Yo Yo/v_1.avi\r\ndive/v_2.MP4\r\n", FILES, {}),
    "classes with spaces": (
        "Yo Yo/v_1.avi playing yo yo\ndive/v_2.MP4 diving\n",
        FILES,
        {"label": ["playing yo yo", "diving"]},
    ),
    "a vague heading beside it": (
        "name,id,video_path\nup,1,Yo Yo/v_1.avi\ndown,2,dive/v_2.MP4\n",
        FILES,
        {"name": ["up", "down"], "id": [1, 2]},
    ),
    "two columns of videos": (
        "reference,video\n1.webm,Yo Yo/v_1.avi\n2.webm,dive/v_2.MP4\n",
        FILES,
        {"reference": IDS},
    ),
    "Something-Something": ("1;Holding it\n2;Dropping it\n", IDS, None),
    "ids, and classes that look like ids": ("class,video_id\n2,1\n1,2\n", IDS, {"class": [2, 1]}),
    "ids in a list file": ("1 2\n2 2\n", IDS, {"label": [2, 2]}),
    # Images come first, however they are named.
    "frames and their videos": (
        "video,frame\n1.webm,5.jpg\n2.webm,6.jpg\n",
        ["5.jpg", "6.jpg"],
        None,
    ),
    "frames' ids": ("video,id\n1.webm,5\n2.webm,6\n", ["5.jpg", "6.jpg"], {"video": IDS}),
    "ids of both": ("video_id,frame\n1,5\n2,6\n", ["5.jpg", "6.jpg"], {"video_id": [1, 2]}),
    "a video in the title": (
        "Frames of 1.webm\n5 0\n6 1\n6 1\n5 0\n",
        None,
        {"label": [0, 1, 1, 0]},
    ),
    "an id that fits both": ("6\n", ["6.jpg"], {}),
}


@pytest.mark.parametrize("kind", MANIFESTS)
def test_manifests(kind, place):
    text, files, fields = MANIFESTS[kind]
    root = place(*FILES, *IDS, "5.jpg", "6.jpg", "6.webm", list=text.encode())
    source = hr.CSV(f"{root}/list")
    assert files is None or names(source, root) == files
    assert fields is None or set(source[0]) == {"image", *fields}
    for name, values in (fields or {}).items():
        assert_array_equal(source.column(name), values)


def test_videos_are_asked_for_in_a_manifest_with_thumbnails(place):
    root = place("a.mp4", "a.jpg", list=b"video,thumbnail\na.mp4,a.jpg\n")
    assert names(hr.CSV(f"{root}/list", image="video"), root) == ["a.mp4"]


def test_a_video_s_name_may_be_the_id_of_a_frame(tmp_path):
    (tmp_path / "a.mp4.jpg").touch()
    (tmp_path / "list").write_text("a.mp4,1\n")
    assert names(hr.CSV(tmp_path / "list"), tmp_path) == ["a.mp4.jpg"]


def test_an_id_that_fits_two_videos(tmp_path):
    for name in ("7.mp4", "7.webm"):
        (tmp_path / name).touch()
    (tmp_path / "list").write_text("video,label\n7,0\n")
    with pytest.raises(hr.SourceError, match=r"fits both '7\.mp4' and '7\.webm'"):
        hr.CSV(tmp_path / "list")


def test_urls(web, tmp_path):
    web.files |= {"a.mp4": MP4, "page": b"<html>", "still": b"an image"}
    rows = f"videoid,name,contentUrl,page_url\n7,A dog,{web.url}/a.mp4?key=1,{web.url}/page\n"
    (tmp_path / "webvid").write_text(rows)
    assert hr.CSV(tmp_path / "webvid")[0]["image"] == MP4
    (tmp_path / "stills").write_text(f"video,image_url\n{web.url}/a.mp4,{web.url}/still\n")
    assert hr.CSV(tmp_path / "stills")[0]["image"] == b"an image"


def test_webdataset(tmp_path):
    members = {
        "0.mp4": MP4,
        "0.m4a": b"sound",
        "0.txt": b"a dog",
        "1.webm": WEBM,
        "1.txt": b"a cat",
    }
    (path := tmp_path / "videos.tar").write_bytes(tar_bytes(members))
    assert list(hr.WebDataset(path)) == [
        {"image": MP4, "m4a": b"sound", "txt": "a dog"},
        {"image": WEBM, "m4a": None, "txt": "a cat"},
    ]
    (path := tmp_path / "both.tar").write_bytes(tar_bytes({"0.mp4": MP4, "0.jpg": b"still"}))
    assert hr.WebDataset(path)[0] == {"image": b"still", "mp4": MP4}
    assert hr.WebDataset(path, image="mp4")[0] == {"image": MP4, "jpg": b"still"}


def as_table(row, folder):
    return hr.Parquet(write_table(folder / "x.parquet", {key: [row[key]] for key in row}))


def as_records(row, folder):
    stored = {key: value.encode() if type(value) is str else value for key, value in row.items()}
    return hr.TFRecord(write_samples(folder, [stored], shards=1))


def as_list(row, folder):
    return hr.Samples([row])


@pytest.mark.parametrize("make", [as_table, as_records, as_list])
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"audio": b"sound", "data": MP4, "text": "a dog"}, MP4),
        ({"reference": WEBM, "video": MP4}, MP4),
    ],
)
def test_a_video_is_told_by_its_bytes(make, row, expected, tmp_path):
    assert make(row, tmp_path)[0]["image"] == expected


@pytest.mark.parametrize("make", [as_table, as_records, as_list])
def test_an_image_goes_before_a_video(make, rng, tmp_path):
    image = encode(picture(rng, 8, 8))
    sample = make({"video": MP4, "jpg": image}, tmp_path)[0]
    assert (sample["image"], sample["video"]) == (image, MP4)


@pytest.mark.parametrize(("key", "name"), [("source", "a.MP4"), ("video", "a")])
def test_a_path_is_told_by_its_extension_or_its_key(key, name, tmp_path):
    (path := tmp_path / name).write_bytes(MP4)
    row = {"text": "a dog", key: str(path)}
    assert as_table(row, tmp_path)[0] == {"image": MP4, "text": "a dog"}
    assert as_list(row, tmp_path)[0] == {"image": str(path), "text": "a dog"}
