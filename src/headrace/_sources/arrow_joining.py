"""Joins the pieces of an Arrow column, changing no value and unpacking no repeated text."""

import contextlib
from collections.abc import Callable, Sequence
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import SourceError
from .._io.url import Location

_WIDE = {
    pa.string(): pa.large_string(),
    pa.string_view(): pa.large_string(),
    pa.binary(): pa.large_binary(),
    pa.binary_view(): pa.large_binary(),
}


def _with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_with_leaves(field.type, change))

    if pa.types.is_struct(kind):
        return pa.struct(list(map(inner, kind)))
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), getattr(kind, "list_size", -1))
    return change(kind)


def _plain_leaf(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return next((wide for narrow, wide in _WIDE.items() if kind == narrow), kind)


def _wide_leaf(kind: pa.DataType) -> pa.DataType:
    plain = _plain_leaf(kind)
    stays_encoded = pa.types.is_dictionary(kind) and plain in _WIDE.values()
    return pa.dictionary(pa.int32(), plain) if stays_encoded else plain


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type without dictionary encoding, at any depth."""
    return _with_leaves(kind, _plain_leaf)


def wide_type(kind: pa.DataType) -> pa.DataType:
    """A type in which pieces of any size can be joined. Only text and bytes keep dictionaries."""
    return _with_leaves(kind, _wide_leaf)


def is_text(kind: pa.DataType) -> bool:
    return bool(_plain_leaf(kind) == pa.large_string())


def concatenated(chunks: Sequence[pa.Array]) -> pa.Array:
    """Joins one file's chunks into an array of a wide type that shares no memory with the file."""
    pieces: list[pa.Array] = []
    # Record batches often share a dictionary, which may be far larger than they are.
    for dictionary, run in groupby(chunks, lambda chunk: getattr(chunk, "dictionary", None)):
        if dictionary is None:
            pieces += run
        else:
            pieces.append(_smaller_form(pa.concat_arrays([c.indices for c in run]), dictionary))
    encoded = (piece.type for piece in pieces if pa.types.is_dictionary(piece.type))
    kind = next(encoded, wide_type(pieces[0].type))
    column = pa.concat_arrays([_as_type(piece, kind) for piece in pieces])
    # A dictionary is not copied by joining, and may be part of a mapped file.
    return column if kind == plain_type(kind) else column.copy_to(pa.default_cpu_memory_manager())


def _smaller_form(indices: pa.Array, dictionary: pa.Array) -> pa.Array:
    dictionary = dictionary.cast(wide_type(dictionary.type))
    if dictionary.type not in _WIDE.values():
        return dictionary.take(indices)
    sizes = pc.binary_length(dictionary).take(indices)
    if (pc.sum(sizes).as_py() or 0) <= 2 * dictionary.nbytes:
        return dictionary.take(indices)
    if dictionary.null_count:  # PyArrow can't merge such dictionaries
        indices, dictionary = pc.if_else(sizes.is_null(), None, indices), dictionary.fill_null("")
    return pa.DictionaryArray.from_arrays(indices.cast(pa.int32()), dictionary)


def _as_type(part: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_null(part.type):
        return pa.nulls(len(part), kind)
    if pa.types.is_dictionary(kind) and not pa.types.is_dictionary(part.type):
        return part.cast(kind.value_type).dictionary_encode()
    return part if part.type == kind else part.cast(kind)


def joined_column(key: str, parts: Sequence[tuple[Location, pa.Array]]) -> pa.ChunkedArray | None:
    """One column of several files, or None if no one type holds all its values as they are."""
    schema = pa.schema([(key, pa.null())])
    for path, part in parts:
        try:
            own = pa.schema([(key, plain_type(part.type))])
            schema = pa.unify_schemas([schema, own], promote_options="permissive")
        except pa.ArrowException:
            raise SourceError(
                f"{path}: {key!r} holds {own[0].type}, but {schema[0].type} in earlier files: "
                "read it as text with Field(dtype=str), or leave it out with fields="
            ) from None
    plain = schema[0].type
    encoded = [p.type for _, p in parts if p.type != plain and plain_type(p.type) == plain]
    for kind in (*encoded[:1], plain):
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            return pa.chunked_array([_as_type(part, kind) for _, part in parts])
    return None
