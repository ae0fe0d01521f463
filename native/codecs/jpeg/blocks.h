// Picks the Huffman decoder. Its BlockQueue decodes blocks whose starts are known, with AcTables.
//
// clear(wanted) empties the queue. Only so many coefficients of the next blocks need be right.
// add(indices, ac_starts, dcs) adds blocks, up to kCapacity. At `indices[n]`, the arrays
//     hold the n-th block's first bit after its DC value, and that value.
// decode(book, tables, stream) relies on the walk to have checked the codes. It throws Declined.
// group(number) returns kShorts decoded blocks. Empty blocks fill the last group.
#pragma once

#if HEADRACE_VECTOR_BYTES == 64
#include "codecs/jpeg/avx512/blocks.h"
#else
#include "codecs/jpeg/scalar/blocks.h"
#endif
