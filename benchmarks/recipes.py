"""Modern recipes, beside torch's DataLoader with the same torchvision steps."""

from collections.abc import Callable
from statistics import median
from typing import Any

import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

import headrace as hr
from headrace._cli.bench.contenders import Epoch, Files, persistent_loader
from headrace._cli.bench.rounds import of_length, race, ratio

import buckets
from derived import folder_arguments, with_masks

THREADS = 2
MEAN, STD = (255 * torch.tensor(n).view(3, 1, 1) for n in (hr.Normalize().mean, hr.Normalize().std))

# Each of these three takes either library, and gives the steps before Normalize.


def classification(steps: Any) -> list[Any]:
    return [steps.RandomResizedCrop(224), steps.RandomHorizontalFlip(), steps.TrivialAugmentWide()]


def dino(steps: Any) -> dict[str, list[list[Any]]]:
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


def segmentation(steps: Any) -> list[Any]:
    """torchvision's reference recipe."""
    fill = {tv_tensors.Mask: 255, "others": 0}
    return [
        steps.RandomResize(260, 1040),
        steps.RandomHorizontalFlip(),
        steps.RandomCrop(480, pad_if_needed=True, fill=fill),
    ]


def data_loader(
    read: Callable[[str], Any], source: Any, batch_size: int, erase: Any = None
) -> Epoch:
    """Workers send lists of uint8 images, then anything else, and this process normalizes."""
    paths = [source.sample_name(index) for index in range(len(source))]
    loader = persistent_loader(Files(paths, read), batch_size, THREADS)
    outputs: dict[int, torch.Tensor] = {}

    def epoch() -> int:
        for (views, *_), _ in loader:
            for number, images in enumerate(views):
                out = outputs.setdefault(number, torch.empty(images.shape))
                pieces = max(images.numel() >> 20, 1)  # that fit the cache
                for floats, levels in zip(out.chunk(pieces), images.chunk(pieces), strict=True):
                    floats.copy_(levels).sub_(MEAN).div_(STD)
                    for image in floats if erase else ():
                        erase(image)
        return len(paths)

    return epoch


def peers(case: str, source: Any, batch_size: int, masks: dict[str, str]) -> dict[str, Epoch]:
    """torchvision is faster on tensors for some steps, and on Pillow's images for others."""
    if case == "buckets":
        return buckets.peers(source)
    whole = {
        "classification": [classification(v2)],
        "dino": [steps for views in dino(v2).values() for steps in views],
        "segmentation": [segmentation(v2)],
    }
    transforms = [v2.Compose(steps) for steps in whole[case]]
    erase = v2.RandomErasing(0.25, inplace=True) if case == "classification" else None

    def with_decoder(decode: Callable[[str], Any]) -> Epoch:
        def read(path: str) -> Any:
            image = decode(path)
            if case != "segmentation":
                return [[as_tensor(transform(image)) for transform in transforms]]
            image, mask = transforms[0](image, tv_tensors.Mask(decode_image(masks[path])))
            return [as_tensor(image)], mask.as_subclass(torch.Tensor)

        return data_loader(read, source, batch_size, erase)

    return {
        "DataLoader, tensors": with_decoder(lambda path: decode_image(path, mode="RGB")),
        "DataLoader, Pillow": with_decoder(lambda path: Image.open(path).convert("RGB")),
    }


def as_tensor(image: Any) -> Any:
    return v2.functional.pil_to_tensor(image) if isinstance(image, Image.Image) else image


CASES: dict[str, tuple[list[Any], int, int]] = {  # the steps, a batch's size, and an epoch's
    "classification": ([*classification(hr), hr.Normalize(), hr.RandomErasing(0.25)], 256, 3072),
    "dino": ([hr.Views(dino(hr)), hr.Normalize()], 64, 768),
    "segmentation": ([hr.Decode(masks="mask"), *segmentation(hr), hr.Normalize()], 32, 1024),
    "buckets": (buckets.STEPS, buckets.BATCH_SIZE, 768),
}


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()
    photos = hr.Folder(args.data / "imagenet")
    pairs = with_masks(args.data / "imagenet", args.out)
    masks = {pairs.sample_name(index): mask for index, mask in enumerate(pairs.column("mask"))}

    print("| recipe | loader | samples/s | rounds | Headrace's times |")
    print("| --- | --- | ---: | ---: | ---: |")
    for case in args.cases:
        steps, batch_size, length = CASES[case]
        source = of_length(pairs if case == "segmentation" else photos, length)
        epochs = peers(case, source, batch_size, masks)
        for epoch in epochs.values():
            epoch()  # forks, before our buffers exist
        with hr.Loader(source, steps, batch_size=batch_size, shuffle=True, threads=THREADS) as ours:
            rates = race(
                {"Headrace": lambda: sum(len(b["_index"]) for b in ours)} | epochs, args.rounds
            )
        for name, rounds in rates.items():
            times = f"{ratio(rates, 'Headrace', name):.1f}" if name in epochs else ""
            spread = f"{min(rounds):,.0f} to {max(rounds):,.0f}"
            print(f"| {case} | {name} | {median(rounds):,.0f} | {spread} | {times} |")


if __name__ == "__main__":
    main()
