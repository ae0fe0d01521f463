"""The manual's code runs, its links lead somewhere, and its figures for pixels are true."""

import json
import re
import shlex
import zipfile
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

import headrace as hr

import reference
from coco_files import write_coco, write_yolo
from delivery.frameworks.jobs import PROGRAMS, free_port, run
from doc_pages import PAGES, blocks, lay_out_photos, run_blocks, train_on_the_recipes
from local_ray import ray_variables
from support import PROJECT, difference, picture, run_python
from video_files import video
from writers import tar_bytes, write_samples, write_table, write_videos

# What each page's code leaves, and how many samples that has.
SOURCES = {
    "csv": {"source": 23},
    "tfrecord": {"source": 23},
    "webdataset": {"source": 23},
    "tables": {"saved": 23, "from_hub": 23},
    "clips": {"source": 5},
    "sources": {"source": 23},
    "loader": {"train": 20, "validation": 3},
}
WITH_FRAMEWORKS = {"distributed", "frameworks", "ray-workers"}


def lay_out_containers(root, photos):
    for name in ("shards", "videos", "saved/train", "hub/data"):
        (root / name).mkdir(parents=True)
    paths, samples = sorted(photos.glob("*/*")), list(hr.Folder(photos))
    rng = np.random.default_rng(0)
    with zipfile.ZipFile(root / "photos.zip", "w") as archive:
        for path in paths:
            archive.write(path, path.relative_to(photos))

    write_samples(root / "records", samples)
    write_videos(root / "videos/0.arrow", [np.stack([picture(rng, 30, 40)] * 12)])
    columns = {name: [sample[name] for sample in samples] for name in ("image", "label")}
    write_table(root / "saved/train/data.arrow", columns, form="stream")
    write_table(root / "hub/data/train-0.parquet", columns)
    for shard in range(3):
        members = {}
        for n in range(shard, len(samples), 3):
            described = json.dumps({"width": Image.open(paths[n]).width}).encode()
            own = {"jpg": samples[n]["image"], "cls": b"1", "txt": b"a photo", "json": described}
            members |= {f"{n}.{extension}": data for extension, data in own.items()}
        (root / f"shards/train-{shard:03}.tar").write_bytes(tar_bytes(members))


@pytest.fixture
def place(photos, tmp_path, monkeypatch):
    lay_out_photos(tmp_path, photos)
    lay_out_containers(tmp_path, photos)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def count(loader):
    return sum(len(batch["_index"]) for batch in loader)


def test_every_page_with_code_has_a_test():
    code = "".join((PROJECT / "tests" / n).read_text() for n in ("test_docs.py", "doc_pages.py"))
    code += "".join(path.read_text() for path in (PROJECT / "tests").glob("test_*_recipe.py"))
    own = re.findall(r'blocks\("([\w-]+)"\)', code)
    assert {page for page in PAGES if blocks(page)} == {*own, *SOURCES, *WITH_FRAMEWORKS}


@pytest.mark.parametrize("page", SOURCES)
def test_sources(page, place):
    names = run_blocks(blocks(page))
    for name, size in SOURCES[page].items():
        assert count(hr.Loader(names[name], names["steps"], batch_size=8)) == size
    if "loader" in names:
        assert count(names["loader"]) == next(iter(SOURCES[page].values()))


def test_compressed_video(place):
    for name in "a/0.mp4", "b/1.mp4":
        (path := place / "kinetics/train" / name).parent.mkdir(parents=True)
        path.write_bytes(video())
    batch = run_blocks(blocks("video"))["loader"].peek()
    assert batch["image"].shape == (2, 16, 3, 224, 224)
    assert batch["frame_indices"].shape == (2, 16)


def test_the_readme(place):
    shapes = []
    run_blocks(blocks("README"), train_step=lambda *given: shapes.append([a.shape for a in given]))
    assert shapes == [[(23, 3, 224, 224), (23,)]] * 90


def test_steps_and_views(photos, place):
    def first_batch(code, name="steps"):
        return hr.Loader(hr.Folder(photos), run_blocks(code)[name], batch_size=2).peek()

    assert first_batch(blocks("steps"))["noise"].shape == (2,)
    assert first_batch(blocks("steps"), "validation")["image"].shape == (2, 3, 224, 224)
    rows = (f"{path},{path}\n" for path in photos.glob("*/*"))
    (place / "pairs.csv").write_text("noisy,clean\n" + "".join(rows))
    assert np.shape(first_batch(blocks("annotations"))["local"]) == (8, 2, 3, 96, 96)
    pairs = run_blocks(blocks("annotations"))["restoration"].peek()
    assert np.array_equal(pairs["image"], pairs["target"])


def test_other_libraries_transforms(place, capsys):
    names = run_blocks(blocks("transforms"))
    assert names["loader"].peek()["image"].shape == (23, 3, 224, 224)
    assert blocks("transforms", "text")[0] in capsys.readouterr().out


def test_the_recipes_train(place):
    train_on_the_recipes()


@pytest.fixture
def hugging_face_dataset(photos):
    import datasets

    samples = list(hr.Folder(photos))
    columns = {name: [sample[name] for sample in samples] for name in ("image", "label")}
    return datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())


def test_changing_one_import(place, hugging_face_dataset, caplog):
    names = run_blocks(blocks("dataloader"), hugging_face_dataset=hugging_face_dataset)
    [(images, _)], [batch] = names["loader"], names["from_rows"]
    assert images.shape == batch["pixel_values"].shape == (23, 3, 224, 224)
    assert not caplog.records


def test_the_recipes_with_other_libraries(place, hugging_face_dataset, caplog, monkeypatch):
    import open_clip
    import transformers.trainer

    for module in (transformers.trainer, torch.utils.data):  # undoes what the recipes assign
        monkeypatch.setattr(module, "DataLoader", torch.utils.data.DataLoader)
    nn, small = torch.nn, {"layers": 1, "width": 64}
    sizes = {"hidden_size": 12, "intermediate_size": 12, "num_hidden_layers": 1, "num_labels": 3}
    models = {
        "classifier": nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3)),
        "clip": open_clip.CLIP(8, small | {"patch_size": 56}, small | {"heads": 1}),
        "vit": transformers.ViTForImageClassification(transformers.ViTConfig(**sizes)),
    }
    given = {"hugging_face_dataset": hugging_face_dataset}
    given["processor"] = transformers.ViTImageProcessor()
    names = run_blocks(blocks("libraries"), **models, **given)

    assert not [record for record in caplog.records if record.name == "headrace"]
    assert all(list(models[name].parameters())[-1].grad.any() for name in ("classifier", "clip"))
    assert names["trainer"].state.global_step == 3
    assert names["trainer"].get_train_dataloader().explain().startswith("Headrace's threads")
    assert names["from_timm"].explain().startswith("Headrace's threads")
    assert "Python" not in names["captioned"].explain()
    augmented = names["augmented"]
    assert torch.equal(augmented.peek()["image"], augmented.peek()["image"])


def test_sdxl(place):
    rows = (f"{path},a photo\n" for path in sorted(place.glob("photos/*/*"))[:5])
    (place / "captions.csv").write_text("image,caption\n" + "".join(rows))
    taken = []
    run_blocks(blocks("buckets"), train_step=lambda *given: taken.append(given))
    originals = []
    for images, captions, time_ids in taken:
        assert captions == ["a photo"] * len(images)
        assert -1 <= images.min() < images.max() <= 1
        assert time_ids[:, 4:].tolist() == [list(images.shape[2:])] * len(images)
        originals += time_ids[:, :2].tolist()
    paths = sorted(place.glob("photos/*/*"))[:5]
    assert sorted(originals) == sorted(list(Image.open(path).size[::-1]) for path in paths)
    assert len({images.shape[2:] for images, _, _ in taken}) > 1


def test_the_command_line(place):
    run_blocks(blocks("command-line"), source=hr.Folder("photos"))
    assert Image.open("batch.png").width > 1000
    for line in blocks("command-line", "sh")[0].splitlines():
        run_python("-m", *shlex.split(line))


def test_coco_and_yolo(place, public_data):
    (place / "coco").symlink_to(public_data / "coco")
    write_yolo(place / "pets")
    names = run_blocks(blocks("coco"))
    assert (count(names["loader"]), count(names["letterboxed"])) == (10, 4)
    assert names["names"][0] == "person"
    assert names["pairs"].peek()[1][0].keys() == {"boxes", "labels", "masks"}
    printed = [
        run_python("-m", *shlex.split(line)) for line in blocks("coco", "sh")[0].splitlines()
    ]
    assert "person (" in printed[0]


def test_the_recipes_for_detection(tmp_path, monkeypatch):
    import transformers
    from torchvision.models.detection import MaskRCNN
    from torchvision.models.detection.anchor_utils import AnchorGenerator

    (tmp_path / "coco/annotations").mkdir(parents=True)
    names = "coco/train2017", "coco/annotations/instances_train2017.json"
    for written, name in zip(write_coco(tmp_path), names, strict=True):
        written.rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    resnet = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4] * 4, depths=[1] * 4)
    small = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 5}
    small |= {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "num_labels": 5}
    detr = transformers.DetrForObjectDetection(
        transformers.DetrConfig(backbone_config=resnet, **small)
    )
    backbone = torch.nn.Conv2d(3, 4, 8, 8)
    sizes = {"min_size": 64, "max_size": 64, "box_batch_size_per_image": 4}
    anchors = AnchorGenerator(((8, 32),), ((1,),))
    mask_rcnn = MaskRCNN(backbone, 5, rpn_anchor_generator=anchors, **sizes)
    given = []
    detr.register_forward_pre_hook(lambda _, __, inputs: given.append(inputs), with_kwargs=True)
    run_blocks(blocks("detection"), detr=detr, mask_rcnn=mask_rcnn)

    for head in detr.bbox_predictor, mask_rcnn.roi_heads.mask_predictor:
        assert all(weights.grad.isfinite().all() for weights in head.parameters())
        assert list(head.parameters())[-1].grad.any()
    assert not all(inputs["pixel_mask"].all() for inputs in given)
    for inputs in given:
        assert not inputs["pixel_values"].movedim(1, -1)[~inputs["pixel_mask"]].any()
        boxes = torch.cat([target["boxes"] for target in inputs["labels"]])
        assert torch.all((boxes[:, :2] - 0.5).abs() + boxes[:, 2:] / 2 <= 0.5001)


def test_contributing():
    assert run_blocks(blocks("contributing"))["RandomSolarize"](128).p == 0.5


def test_a_source_of_ones_own(place):
    source = run_blocks(block for block in blocks("sources") if "Zip" in block)["zipped"]
    loaders = [
        hr.Loader(s, [hr.CenterCrop(9)], batch_size=23) for s in (source, hr.Folder("photos"))
    ]
    assert np.array_equal(*(loader.peek()["image"] for loader in loaders))


def test_the_gpu(photos, gpu):
    loader = run_blocks(blocks("gpu"), source=hr.Folder(photos))["loader"]
    assert count(loader) == 23
    assert loader.stats().decoder == "cuda"


def test_object_stores(place, bucket):
    url = bucket.upload(place / "shards")
    for page in (blocks("object-stores"), blocks("streaming")):
        code = [block.replace("s3://data/shards", url) for block in page]
        assert count(run_blocks(code)["loader"]) == 23


def test_cassandra(place, database, monkeypatch):
    command = shlex.split(blocks("cassandra", "sh")[0].splitlines()[1])
    run_python("-m", *command, "--port", database.port)
    monkeypatch.setattr(hr, "Cassandra", partial(hr.Cassandra, port=database.port))
    assert count(hr.Loader(run_blocks(blocks("cassandra"))["source"], batch_size=8)) == 23


def test_pages_with_frameworks(tmp_path):
    with ray_variables() as variables:
        variables |= {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
        variables["PYTHONPATH"] = f"{PROJECT}/tests:{PROJECT}/tools"
        output = run(PROGRAMS / "with_the_docs.py", free_port(), cwd=tmp_path, **variables)
    assert set(re.findall(r"^ran (\S+)$", output, re.MULTILINE)) == WITH_FRAMEWORKS


def compared(ours, theirs):
    """Each image's differences in levels."""
    (our_images, our_labels), (their_images, their_labels) = (
        map(torch.cat, zip(*batches, strict=True)) for batches in (ours, theirs)
    )
    assert our_labels.tolist() == their_labels.flatten().tolist() == list(range(200))
    scale = 255 * torch.tensor(hr.Normalize().std).view(3, 1, 1)
    return ((our_images - their_images) * scale).abs().round().numpy()


def assert_stated(page, title, differences):
    row = re.search(rf"\| {title} \| (\d+) \| ([\d.]+) \| (\d+) \|", PAGES[page].read_text())
    found = len(differences), differences.mean(), differences.max()
    assert found == pytest.approx(tuple(map(float, row.groups())), rel=0.05, abs=0.01)


@pytest.fixture
def imagenet(place, public_data):
    (place / "imagenet/val").symlink_to(public_data / "imagenet")
    return sorted(public_data.glob("imagenet/*/*"))


def test_beside_dali(imagenet):
    names = run_blocks(blocks("from-dali"))
    differences = compared(
        [(batch["image"], batch["label"]) for batch in names["ours"]],
        [(batch["image"], batch["label"]) for (batch,) in names["theirs"]],
    )
    longer = np.array([256 * max(s) / min(s) for s in (Image.open(p).size for p in imagenet)])
    # Halves are rounded to even by one, and up by the other.
    alike = (longer % 1 < 0.5) & ((longer.astype(int) - 224) % 4 != 1)
    assert_stated("from-dali", "with the same geometry", differences[alike])
    assert_stated("from-dali", "the others", differences[~alike])
    assert count(names["streamed"]) == 23


def test_beside_dataloader(imagenet):
    names = run_blocks(blocks("from-dataloader"))
    assert_stated("from-dataloader", "all", compared(names["ours"], names["theirs"]))


def test_the_picture_is_what_the_steps_make(tmp_path):
    run_python(PROJECT / "tools/steps_picture.py", tmp_path / "steps.png")
    made, shown = (Image.open(folder / "steps.png") for folder in (tmp_path, PROJECT / "docs"))
    assert difference(np.asarray(made), shown).mean() < 1  # fonts may differ


def test_the_reference_is_up_to_date():
    assert PAGES["reference"].read_text() == "\n".join(reference.page()) + "\n", "make reference"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links(page):
    path = PAGES[page]
    for file, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)\)", path.read_text()):
        target = path.parent / file if file else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
    assert page == "README" or f"(docs/{page}.md)" in PAGES["README"].read_text()
