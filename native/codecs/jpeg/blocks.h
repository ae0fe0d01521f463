// A BlockQueue decodes the coefficients of blocks whose starts are known, with AcTables of its
// kind.
//
// add(count, ac_starts, dcs, place) adds blocks, which must fit its kCapacity. `place(n)` is where
//     the two arrays have the n-th: the bit after its DC value, and that value.
// decode(book, tables, stream) needs their codes to have been walked. It throws Declined.
// group(number) gives them kShorts at a time. Empty blocks fill the last group.
#pragma once

#if HEADRACE_VECTOR_BYTES == 64
#include "codecs/jpeg/avx512/blocks.h"
#else
#include "codecs/jpeg/scalar/blocks.h"
#endif
