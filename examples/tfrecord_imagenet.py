"""Loads validation batches from TFRecords with `image` and `label`, or from a folder."""

import argparse
import os

import headrace as hr


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="TFRecord files, their folder, or a pattern")
    parser.add_argument("--folder", action="store_true", help="read a folder of class folders")
    parser.add_argument("--batch_size", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--shuffle", action="store_true", help="by default in the stored order")
    parser.add_argument("--device", default="cpu", help="cuda is this rank's GPU")
    parser.add_argument("--decoder", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    if args.folder and len(args.data) > 1:
        parser.error("--folder takes one folder")

    source = hr.Folder(args.data[0]) if args.folder else hr.TFRecord(args.data, fields=["label"])
    print(source)
    steps: list[hr.Resize | hr.CenterCrop | hr.Normalize]
    steps = [hr.Resize(256), hr.CenterCrop(224), hr.Normalize()]
    with hr.Loader(
        source,
        steps,
        batch_size=args.batch_size,
        shuffle=args.shuffle,
        as_tuple=("image", "label"),
        output="numpy" if args.device == "cpu" else "torch",
        device=f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if args.device == "cuda" else args.device,
        decoder=args.decoder,
    ) as loader:
        for epoch in range(args.epochs):
            for number, (images, labels) in enumerate(loader):
                if epoch == number == 0:
                    print(
                        f"First batch: images {tuple(images.shape)}, labels {tuple(labels.shape)}"
                    )
            print(f"Epoch {epoch}: {loader.stats().images_per_second:,.0f} images/s so far")
        print(loader.stats())


if __name__ == "__main__":
    try:
        main()
    except (hr.Error, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
