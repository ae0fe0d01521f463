import json
from collections.abc import Iterator, Sequence
from typing import Any

import typer

from .decoding import Boxes, DecodeOptions, Masks, decoding, with_hint
from .opening import AsJson, Data, Kind, Options, open_source
from .survey import survey
from .terminal import progress_bar, show

_SHOWN = 5
_DAMAGED_SHOWN = 50


def check(
    path: Data,
    kind: Kind = None,
    option: Options = None,
    masks: Masks = None,
    boxes: Boxes = None,
    decode: DecodeOptions = None,
    as_json: AsJson = False,
) -> None:
    """Decode every sample, and report on the data. Exits with 1 if anything needs mending."""
    source = open_source(path, kind, option)
    step = decoding(source, masks, boxes, decode)
    with progress_bar() as progress:
        bar = progress.add_task("Decoding", total=len(source))
        report = survey(source, step, lambda n: progress.advance(bar, n))
    show(json.dumps(report, indent=2) if as_json else with_hint("\n".join(_lines(report))))
    raise typer.Exit(bool(report["damaged"] or report["unnamed"]))


def _lines(report: dict[str, Any]) -> Iterator[str]:
    yield report["source"]
    if left_out := report["videos_left_out"]:
        yield (
            f"Videos left out beside the images: {sum(left_out.values()):,}. "
            f"For those, pass -o extensions={','.join(sorted(left_out))}"
        )
    yield f"Formats: {_counted(list(report['formats'].items()))}"
    sizes = (f"{name} {s['width']} x {s['height']}" for name, s in report["sizes"].items())
    yield f"Sizes: {', '.join(sizes)} ({report['sizes']['commonest']['samples']:,} of them)"
    if videos := report.get("videos"):
        yield f"Codecs: {_counted(list(videos['codecs'].items()))}"
        lengths = videos["lengths"] | {"in all": videos}
        yield "Lengths: " + ", ".join(
            f"{name} {length['frames']:,} frames ({length['seconds']:,.1f} s)"
            for name, length in lengths.items()
        )
    classes = list(report["classes"].items())
    if len(classes) > 2 * _SHOWN:
        yield f"Classes: {len(classes):,}"
        yield f"  largest: {_counted(classes[:_SHOWN])}"
        yield f"  smallest: {_counted(classes[-_SHOWN:])}"
    else:
        yield f"Classes: {_counted(classes) or 'none, as no label is an integer or text'}"
    if report["slow"] or not videos:
        yield f"On the slow route, through Pillow: {sum(map(len, report['slow'].values())):,}"
    for reason, names in report["slow"].items():
        yield f"  {reason}: {len(names):,}"
        yield from _some(names, _SHOWN, "    ")
    yield f"Damaged, or needing an argument: {len(report['damaged']):,} of {report['samples']:,}"
    yield from _some([sample["error"] for sample in report["damaged"]], _DAMAGED_SHOWN, "  ")
    if report["unnamed"]:
        yield "Boxes or masks that would not follow their image:"
        yield from _some(report["unnamed"], _SHOWN, "  ")


def _counted(counts: Sequence[tuple[str, int]]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts)


def _some(lines: list[str], most: int, indent: str) -> Iterator[str]:
    yield from (indent + line for line in lines[:most])
    if len(lines) > most:
        yield f"{indent}and {len(lines) - most:,} more, which --json lists"
