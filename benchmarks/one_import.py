"""Existing programs, with torch's DataLoader and with headrace.torch's. Nothing else differs."""

from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import datasets
import timm.data
import torch
from PIL import ImageOps
from torchvision import transforms
from torchvision.datasets import ImageFolder
from torchvision.models import ResNet50_Weights
from torchvision.transforms import v2

import headrace.torch
from headrace._cli.bench.rounds import race, ratio

from derived import folder_arguments

WORKERS, BATCH_SIZE, SAMPLES = 2, 64, 3200
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Program = tuple[Any, Callable[[Any], Any] | None]  # a data set and a collate_fn


def folder(photos: Path, transform: Any) -> Any:
    dataset = ImageFolder(photos, transform)
    dataset.samples = (dataset.samples * SAMPLES)[:SAMPLES]
    return dataset


def plain(*more: Any) -> Any:
    crop = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), *more]
    return transforms.Compose([*crop, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def with_timm(photos: Path) -> Program:
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.25, "re_mode": "pixel"}
    create: Any = timm.data.transforms_factory.create_transform
    return folder(photos, create(224, True, interpolation="random", **options)), None


def training_preset(photos: Path) -> Program:
    """What torchvision's reference scripts build for ResNet-50's second weights."""
    steps = [
        v2.RandomResizedCrop(224),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR),
        v2.PILToTensor(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
        v2.RandomErasing(0.1),
        v2.ToPureTensor(),
    ]
    return folder(photos, v2.Compose(steps)), None


def hugging_face(photos: Path) -> Program:
    transform = plain()

    def prepare(rows: Any) -> Any:
        rows["pixel_values"] = [transform(image.convert("RGB")) for image in rows["image"]]
        return rows

    def collate(items: Any) -> Any:
        images = torch.stack([item["pixel_values"] for item in items])
        return images, torch.tensor([item["label"] for item in items])

    paths, labels = zip(*folder(photos, None).samples, strict=True)
    cells = [{"bytes": Path(path).read_bytes(), "path": None} for path in paths]
    rows = datasets.Dataset.from_dict({"image": cells, "label": labels})
    return rows.cast_column("image", datasets.Image()).shuffle(0).with_transform(prepare), collate


def mixing(photos: Path) -> Program:
    mix = v2.MixUp(num_classes=1000)
    return folder(photos, plain()), lambda items: mix(*torch.utils.data.default_collate(items))


CASES: dict[str, Callable[[Path], Program]] = {
    "timm": with_timm,
    "training": training_preset,
    "weights": lambda photos: (folder(photos, ResNet50_Weights.IMAGENET1K_V2.transforms()), None),
    "plain": lambda photos: (folder(photos, plain()), None),
    "hugging-face": hugging_face,
    "python": lambda photos: (folder(photos, plain(ImageOps.invert)), None),
    "mixup": mixing,
}


def epoch_of(kind: Any, program: Program, is_persistent: bool) -> Callable[[], int]:
    dataset, collate = program
    options = {"num_workers": WORKERS, "collate_fn": collate, "persistent_workers": is_persistent}
    loader = kind(dataset, BATCH_SIZE, shuffle=True, **options)
    return lambda: sum(len(labels) for _, labels in loader)


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--fresh", action="store_true", help="without persistent_workers")
    args = parser.parse_args()
    kinds = {"torch": torch.utils.data.DataLoader, "Headrace": headrace.torch.DataLoader}

    print("| program | Headrace, samples/s | rounds | torch | rounds | times |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for case in args.cases:
        program = CASES[case](args.data / "imagenet")
        epochs = {name: epoch_of(kind, program, not args.fresh) for name, kind in kinds.items()}
        rates = race(epochs, args.rounds)
        cells = [
            f"{median(own):,.0f} | {min(own):,.0f} to {max(own):,.0f}"
            for own in (rates["Headrace"], rates["torch"])
        ]
        print(f"| {case} | {' | '.join(cells)} | {ratio(rates, 'Headrace', 'torch'):.1f} |")


if __name__ == "__main__":
    main()
