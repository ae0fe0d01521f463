"""Image or video files in a folder, flat or with one subfolder for each class."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import _native
from .._errors import SourceError
from .._io.url import Location, Url, locate
from .base import Column, Indices
from .field import class_names, quoted
from .kinds import FieldKinds
from .listing import Listing, list_images, top_folders
from .paths import name_below
from .rare_images import RARE_EXTENSIONS, check_readable, rare_files
from .splits import named_alike, splits_in, training_split
from .stored import StoredSource
from .videos import UNREAD_VIDEO_EXTENSIONS, VIDEO_EXTENSIONS, has_video_extension
from .yolo import LabelColumn, LabelFiles

# Fixed, so that a data set's length and order don't depend on how Pillow was built.
EXTENSIONS = (
    *(".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff", ".avif", ".jpe"),
    *(".jfif", ".mpo", ".apng", ".jp2", ".j2k", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".pcx"),
    *(".qoi", ".dib", ".ico", ".psd", ".sgi", ".dds"),
)
_ALL_VIDEOS = (*VIDEO_EXTENSIONS, *UNREAD_VIDEO_EXTENSIONS)
# What counts in a folder without any of those. Beside images, .npy files hold labels or embeddings.
_FALLBACKS = ((".npy",), _ALL_VIDEOS)
_MOST_NESTING = 2  # folders between a split's and its classes'


class Folder(StoredSource):
    """The images anywhere below `root`, in torchvision's order. Without any, its videos.

    With class folders, samples have a "label" that indexes `.classes`. `classes` is None to go by
    the layout, the names of the class folders in the order of their labels, True to use all class
    folders and leave out loose images, or False for no labels. `extensions` replaces the usual
    ones; "" stands for files without one. `masks` is a folder with an image of the same path and
    stem for each of ours, whose name becomes the field "mask".

    `boxes` is a folder of YOLO label files, which give "boxes" and "labels". Then `classes` and
    `.classes` are the names of those labels, by default from a classes.txt, and only True makes
    classes of the folders.
    """

    _label_files: LabelFiles | None = None

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        classes: Iterable[str] | bool | None = None,
        extensions: Iterable[str] | str | None = None,
        masks: str | os.PathLike[str] | None = None,
        boxes: str | os.PathLike[str] | None = None,
    ) -> None:
        wanted = classes if classes is None or isinstance(classes, bool) else class_names(classes)
        self.root = locate("root", root, self._client)
        self._read_remotely(isinstance(self.root, Url))
        wanted_extensions = _checked_extensions(extensions)
        rare_extensions = RARE_EXTENSIONS if extensions is None else ()
        fallbacks = _FALLBACKS if extensions is None else ()
        listed = list_images(self.root, wanted_extensions, rare_extensions, fallbacks)
        self._files = listed.files
        of_folders = wanted if boxes is None else wanted is True
        self._classes = {"label": self._choose_classes(of_folders, listed, wanted_extensions)}
        label_of = {name: label for label, name in enumerate(self.classes)}
        top_labels = np.array([label_of.get(top, -1) for top in listed.tops], np.int64)
        labels = np.repeat(top_labels, listed.counts)
        used = labels >= 0 if self.classes else np.ones(len(labels), bool)
        if extensions is None:
            rare, copies = rare_files(self._files, [*EXTENSIONS, ".npy", *_ALL_VIDEOS])
            used[copies] = False
            check_readable(self.root, self._files, used, rare[used[rare]])
        if not used.all():
            self._files = self._files.take(np.flatnonzero(used))
        self._columns = {"label": labels[used]} if self.classes else {}
        if masks is not None:
            found = _find_masks(self.root, self._files, locate("masks", masks, self._client))
            self._columns = {**self._columns, "mask": _Names(found)}
        if boxes is not None:
            if wanted is None and not listed.counts[0]:
                _check_no_splits(self.root, set(listed.tops[1:]))
            self._add_boxes(locate("boxes", boxes, self._client), wanted)

    def _add_boxes(self, folder: Location, classes: list[str] | bool | None) -> None:
        self._label_files = files = LabelFiles(folder, self.root, self._files, self._client)
        names = classes if isinstance(classes, list) else []
        if classes is None or classes is True:
            names = files.find_classes()
        self._classes, files.class_count = {**self._classes, "labels": names}, len(names)
        self._columns = {**self._columns, **{n: LabelColumn(files, n) for n in ("boxes", "labels")}}

    def _choose_classes(
        self, wanted: list[str] | bool | None, listed: Listing, wanted_extensions: list[str]
    ) -> list[str]:
        _, tops, counts = listed
        found = list(dict.fromkeys(tops[1:]))  # the root comes first
        filled = {top for top, count in zip(tops[1:], counts[1:], strict=True) if count}
        if wanted is False or (wanted is None and not filled):
            return []
        if wanted is None and counts[0]:
            raise SourceError(
                f"{self.root} has {self._noun}s both in subfolders and beside them, such as "
                f"{self.sample_name(0)}: pass classes=True to use the subfolders as classes and "
                f"leave out the rest, or classes=False to use every {self._noun} without labels"
            )
        names = wanted if isinstance(wanted, list) else found
        missing, unnamed = set(names) - set(found), filled - set(names)
        # A split may lack some classes, or hold more than are wanted. Both at once is a typo.
        if missing and unnamed:
            raise SourceError(
                f"{self.root} has no folder for the class {min(missing)!r}, and classes does not "
                f"name its folder {min(unnamed)!r}"
            )
        if not filled.intersection(names):
            raise SourceError(f"{self.root} has no {self._noun}s in class folders")
        if wanted is None:
            _check_no_splits(self.root, filled)
            _check_labels_agree(self.root, names, filled, wanted_extensions)
        return names

    @property
    def _noun(self) -> str:
        return "video" if has_video_extension(self.sample_name(0)) else "image"

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        classes = f" in {len(self.classes)} classes" if self.classes else ""
        return f"<Folder {str(self.root)!r}: {len(self)} {self._noun}s{classes}>"

    def sample_name(self, index: int) -> str:
        return os.fsdecode(self._files.path(index))

    def _key(self, index: int) -> str:
        return name_below(self.root, self._files.path(index))

    def _make_sample_index(self) -> _native.SampleIndex:
        return self._files

    def _fields(self, indices: Indices, features: _native.Features) -> dict[str, Column]:
        read = self._label_files.read(indices) if self._label_files else {}  # once for both fields
        return {n: read[n] if n in read else own[indices] for n, own in self._columns.items()}

    def _field_kinds(self) -> FieldKinds | None:
        if not self._label_files:
            return None
        return FieldKinds(
            boxes=("boxes",),
            per_instance=("labels",),
            box_format="relative_cxcywh",
            annotations="upright",
        )

    def _canvas(self, index: int) -> None:
        return None


def _check_no_splits(root: Location, folders: set[str]) -> None:
    # Among many classes, "train" and "test" are just two more.
    if 2 * len(splits := sorted(named_alike(folders))) > len(folders):
        raise SourceError(
            f"{root} has the splits {quoted(splits)}: pick one, as in {root / splits[0]}, or pass "
            "classes=True if they are the classes, or classes=False for all samples without labels"
        )


def _check_labels_agree(
    root: Location, names: list[str], filled: set[str], wanted_extensions: list[str]
) -> None:
    """Raises if this split would number a class differently from the training split."""
    is_split = any(map(splits_in, os.fspath(root).split("/")[-1 - _MOST_NESTING :]))

    def shifted(theirs: list[str]) -> list[str]:
        labels = {name: label for label, name in enumerate(theirs)}
        shared = [(label, name) for label, name in enumerate(names) if name in labels]
        if not is_split and 2 * len(shared) <= min(len(names), len(theirs)):
            return []  # another data set, which happens to have some of the same names
        return [name for label, name in shared if name in filled and label != labels[name]]

    # Whoever may read one split need not be allowed to list what is beside it.
    try:
        train = _training_folder(root)
        theirs = top_folders(train) if train else []
        if isinstance(train, Url) and shifted(theirs):  # there, a folder without images is no class
            theirs = list_images(train, wanted_extensions, RARE_EXTENSIONS, _FALLBACKS).tops[1:]
    except (OSError, SourceError):
        return
    if moved := shifted(theirs):
        lacking, extra = sorted(set(theirs) - set(names)), sorted(set(names) - set(theirs))
        differences = [f"has {quoted(extra)} beyond"] * bool(extra)
        differences += [f"lacks {quoted(lacking)} of"] * bool(lacking)
        added = f" + [{quoted(extra)}]" * bool(extra)
        raise SourceError(
            f"{root} {' and '.join(differences)} the classes in {train}, so {moved[0]!r} would "
            f"have the label {names.index(moved[0])} here and {theirs.index(moved[0])} there: pass "
            f"classes=Folder({str(train)!r}).classes{added} for the same labels, or classes=True "
            "to number this folder's own"
        )


def _training_folder(root: Location, climbed: int = 0) -> Location | None:
    """The training split's folder: a sibling of `root`, or train/images for val/images."""
    if climbed > _MOST_NESTING or (isinstance(root, Url) and root.text.count("/") < 3):  # a bucket
        return None
    if isinstance(root, Path) and root.name == "..":
        root = root.resolve()
    splits = splits_in(root.name)
    # A folder further up may be slow to list.
    beside = (_folders_in(root.parent) if splits or not climbed else []) or ["train"]
    if (name := training_split(root.name, beside)) and _folders_in(root.parent / name):
        return root.parent / name
    if any(split.kind == "train" for split in splits):
        return None
    if not (above := _training_folder(root.parent, climbed + 1)):
        return None
    inside = _folders_in(above)
    name = root.name if root.name in inside else training_split(root.name, inside)
    return above / name if name else None


def _folders_in(folder: Location) -> list[str]:
    try:
        return top_folders(folder)
    except (OSError, SourceError):
        return []


@dataclass(frozen=True)
class _Names:
    files: _native.Files

    def __getitem__(self, rows: Indices) -> list[str]:
        return [os.fsdecode(self.files.path(row)) for row in rows.tolist()]


def _find_masks(root: Location, images: _native.Files, folder: Location) -> _native.Files:
    def stems(top: Location, files: _native.Files) -> list[str]:
        return [os.path.splitext(name_below(top, files.path(n)))[0] for n in range(len(files))]

    if f"{folder}/".startswith(f"{root}/"):
        raise SourceError(f"the masks in {folder} would count as images of {root}")
    masks = list_images(folder, list(EXTENSIONS), fallbacks=[[".npy"]]).files
    numbers: dict[str, list[int]] = {}
    for number, stem in enumerate(stems(folder, masks)):
        numbers.setdefault(stem, []).append(number)
    found = [numbers.get(stem, []) for stem in stems(root, images)]
    if odd := [image for image, own in enumerate(found) if len(own) != 1]:
        raise SourceError(
            f"{os.fsdecode(images.path(odd[0]))} has {len(found[odd[0]])} masks of its name in "
            f"{folder}, and {len(odd)} of {len(images)} images lack exactly one: for other names, "
            "or only some images, list the pairs in a CSV file"
        )
    return masks.take(np.ravel(found))


def has_extension(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def _checked_extensions(extensions: Iterable[str] | str | None) -> list[str]:
    if extensions is None:
        return list(EXTENSIONS)
    lone = isinstance(extensions, str) or not isinstance(extensions, Iterable)
    given = [extensions] if lone else list(extensions)
    if not given or not all(isinstance(extension, str) for extension in given):
        raise TypeError(f"extensions must be like ['.jpg', '.png'], not {extensions!r}")
    return ["." + str(extension).lstrip("*.").lower() if extension else "" for extension in given]
