#include "codecs/jpeg/avx512/ac_tables.h"

namespace headrace::HEADRACE_ISA {

void AcTables::build(const jpeg::Codebook& book) {
  *this = {};
  for_each_key(book, [&](size_t key, const jpeg::Code& code) {
    length.bytes[key] = code.length;
    size.bytes[key] = code.size;
    advance.bytes[key] = code.advance;
  });
}

}  // namespace headrace::HEADRACE_ISA
