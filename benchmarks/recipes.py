"""Modern recipes, beside torch's DataLoader with the usual torchvision or Pillow code."""

from statistics import median

import headrace as hr
from headrace._cli.bench.rounds import Rates, race, ratio

import augmentation
import buckets
import deep
import instances
from cases import THREADS, Case
from derived import folder_arguments

CASES = {
    "classification": augmentation.classification,
    "dino": augmentation.dino,
    "segmentation": augmentation.segmentation,
    "pairs": augmentation.pairs,
    "buckets": buckets.case,
    "instances": instances.case,
    "16-bit-grey": deep.grey,
    "16-bit-rgb": deep.rgb,
}


def measure(case: Case, rounds: int) -> Rates:
    source, steps, batch_size, peers = case
    for epoch in peers.values():
        epoch()  # forks, before our buffers exist
    with hr.Loader(source, steps, batch_size=batch_size, shuffle=True, threads=THREADS) as ours:
        return race({"Headrace": lambda: sum(len(b["_index"]) for b in ours)} | peers, rounds)


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()

    print("| recipe | loader | samples/s | rounds | Headrace's times |")
    print("| --- | --- | ---: | ---: | ---: |")
    for case in args.cases:
        rates = measure(CASES[case](args.data, args.out), args.rounds)
        for name, rounds in rates.items():
            times = f"{ratio(rates, 'Headrace', name):.1f}" if name != "Headrace" else ""
            spread = f"{min(rounds):,.0f} to {max(rounds):,.0f}"
            print(f"| {case} | {name} | {median(rounds):,.0f} | {spread} | {times} |")


if __name__ == "__main__":
    main()
