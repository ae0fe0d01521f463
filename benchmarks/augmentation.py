"""The cases of recipes.py whose peers run the same steps, from torchvision, on photographs."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageFilter
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

import headrace as hr
from headrace._cli.bench.rounds import of_length

from cases import Case, Read, as_tensor, paths_of, with_either_decoder
from derived import with_masks


def classification(data: Path, out: Path) -> Case:
    def augment(steps: Any) -> list[Any]:
        return [
            steps.RandomResizedCrop(224),
            steps.RandomHorizontalFlip(),
            steps.TrivialAugmentWide(),
        ]

    source, transform = of_length(hr.Folder(data / "imagenet"), 3072), v2.Compose(augment(v2))
    peers = with_either_decoder(
        lambda path, decode: [[as_tensor(transform(decode(path)))]],
        paths_of(source),
        256,
        v2.RandomErasing(0.25, inplace=True),
    )
    return Case(source, [*augment(hr), hr.Normalize(), hr.RandomErasing(0.25)], 256, peers)


def dino_views(steps: Any) -> dict[str, list[list[Any]]]:
    def view(size: int, scale: tuple[float, float], blurs: float, *more: Any) -> list[Any]:
        return [
            steps.RandomResizedCrop(size, scale, interpolation="bicubic"),
            steps.RandomHorizontalFlip(),
            steps.RandomApply([steps.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            steps.RandomGrayscale(0.2),
            steps.RandomApply([steps.GaussianBlur(9)], blurs),
            *more,
        ]

    solarize = steps.RandomSolarize(128, 0.2)
    return {
        "global": [view(224, (0.4, 1), 1), view(224, (0.4, 1), 0.1, solarize)],
        "local": [view(96, (0.05, 0.4), 0.5)] * 8,
    }


def dino(data: Path, out: Path) -> Case:
    transforms = [v2.Compose(steps) for views in dino_views(v2).values() for steps in views]

    def read(path: str, decode: Read) -> Any:
        image = decode(path)
        return [[as_tensor(transform(image)) for transform in transforms]]

    source, steps = (
        of_length(hr.Folder(data / "imagenet"), 768),
        [hr.Views(dino_views(hr)), hr.Normalize()],
    )
    return Case(source, steps, 64, with_either_decoder(read, paths_of(source), 64))


def segmentation(data: Path, out: Path) -> Case:
    """torchvision's reference recipe."""

    def augment(steps: Any) -> list[Any]:
        return [
            steps.RandomResize(260, 1040),
            steps.RandomHorizontalFlip(),
            steps.RandomCrop(480, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
        ]

    photos, transform = with_masks(data / "imagenet", out), v2.Compose(augment(v2))
    masks = {photos.sample_name(index): mask for index, mask in enumerate(photos.column("mask"))}

    def read(path: str, decode: Read) -> Any:
        image, mask = transform(decode(path), tv_tensors.Mask(decode_image(masks[path])))
        return [as_tensor(image)], mask.as_subclass(torch.Tensor)

    source, steps = of_length(photos, 1024), [hr.Decode(masks="mask"), *augment(hr), hr.Normalize()]
    return Case(source, steps, 32, with_either_decoder(read, paths_of(source), 32))


def pairs(data: Path, out: Path) -> Case:
    """Each photograph is the target of a blurred JPEG of it, as in restoration."""

    def augment(steps: Any) -> list[Any]:
        return [steps.RandomResizedCrop(256), steps.RandomHorizontalFlip()]

    photos, transform = hr.Folder(data / "imagenet"), v2.Compose(augment(v2))
    (folder := out.resolve() / "blurred").mkdir(parents=True, exist_ok=True)
    targets = {f"{folder}/{n}.jpg": photos.sample_name(n) for n in range(len(photos))}
    for path, target in targets.items():
        blurred = Image.open(target).convert("RGB").filter(ImageFilter.GaussianBlur(1))
        blurred.save(path, quality=90)
    rows = (f'"{path}","{Path(target).resolve()}"\n' for path, target in targets.items())
    (folder / "pairs.csv").write_text("image,target\n" + "".join(rows))

    def read(path: str, decode: Read) -> Any:
        both = (decode(own) for own in (path, targets[path]))
        # torchvision moves only the first of several plain tensors.
        typed = [tv_tensors.Image(one) if torch.is_tensor(one) else one for one in both]
        return [[as_tensor(image).as_subclass(torch.Tensor) for image in transform(typed)]]

    source = of_length(
        hr.CSV(folder / "pairs.csv", image="image", fields=["target"]), 8 * len(targets)
    )
    steps = [hr.Decode(images="target"), *augment(hr), hr.Normalize()]
    return Case(source, steps, 64, with_either_decoder(read, [*targets] * 8, 64))
