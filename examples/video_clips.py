"""Loads random clips from a folder of videos, alone or under torchrun."""

import argparse
import os
from time import perf_counter

import headrace as hr


def report(text: str) -> None:
    """In one write, so that the ranks' lines don't mix."""
    print(f"rank {os.environ.get('RANK', 0)}: {text}\n", end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="on a disk or in a store, flat or with a folder per class")
    parser.add_argument("--extensions", nargs="+", help="such as .mp4, if it also has images")
    parser.add_argument("--length", type=int, default=16, help="frames in a clip")
    parser.add_argument("--stride", type=int, default=4)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch_size", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu", help="cuda is this rank's GPU")
    parser.add_argument("--decoder", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()

    source = hr.Folder(args.folder, extensions=args.extensions)
    report(f"opened {len(source)} videos in {len(source.classes)} classes")

    steps = [
        hr.RandomClip(args.length, args.stride),
        hr.RandomResizedCrop(args.size),  # the same crop and flip for all of a clip's frames
        hr.RandomHorizontalFlip(),
    ]
    start, clips = perf_counter(), 0
    # The loader finds its rank by itself.
    with hr.Loader(
        source,
        steps,
        batch_size=args.batch_size,
        shuffle=True,
        seed=args.seed,
        output="numpy" if args.device == "cpu" else "torch",
        device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if args.device == "cuda" else args.device,
        decoder=args.decoder,
    ) as loader:
        for number, batch in enumerate(loader):
            clips += int(batch["_valid"].sum())
            first, last = batch["frame_indices"][0, [0, -1]].tolist()
            report(
                f"batch {number} has the shape {tuple(batch['image'].shape)}, and its first clip "
                f"runs from frame {first} to {last}"
            )
    report(f"loaded {clips} clips in {perf_counter() - start:.3f} s")


if __name__ == "__main__":
    try:
        main()
    except (hr.Error, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
