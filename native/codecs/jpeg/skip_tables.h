// The state machine that walkers (see walk.h) run: it skips codes and values without decoding them.
//
// Note [Walker state]: a walker is one integer, and advance() adds two table entries to it.
//
//     | bit position | escaped (1) | block in the MCU (3) | ended (1) | coefficient (6) |
//
// The low 11 bits pick a node, which names the table to look the next bits up in. The entry found
// there adds the bits and coefficients skipped, so the end of a block carries into `ended`. Such a
// state is a "mark": its position is the next block's start. A mark's node names that block's DC
// table, and its `adjustment` resets the low bits for that block. A code too long for one look-up
// sets `escaped`, whose nodes name a table of the codes' remaining bits (their "tails"). A bad code
// ends the block with `escaped` set. So a walker never branches.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "codecs/jpeg/codebook.h"
#include "kernels/simd.h"

namespace headrace::HEADRACE_ISA {

class SkipTables {
 public:
  static constexpr int kWindow = 11;  // bits in a look-up
  static constexpr int kMostAdvanceBits = kWindow + jpeg::kLargestDcSize;
  static constexpr int kEndedBit = 6;
  static constexpr int kBlockShift = 7;
  static constexpr uint32_t kEnded = 1 << kEndedBit;
  static constexpr uint32_t kEscaped = 1 << 10;
  static constexpr int kPositionShift = 11;

  // Fills the tables of one slot. Throws Declined.
  void build(int slot, const jpeg::Codebook& dc, const jpeg::Codebook& ac);
  // Says which slot each block of an MCU uses.
  void arrange(std::span<const uint8_t> slots);

  // The number of blocks after which the tables repeat. Walkers count blocks modulo this, so that
  // they can synchronize even where nothing in the stream tells the components apart.
  uint32_t period() const { return period_; }

  // Looks up the bits at the top of `window`, updates `state`, and shifts the used bits out.
  template <class State>
  void advance(State& state, uint64_t& window) const {
    const uint32_t node = state & ((1 << kPositionShift) - 1);
    const uint32_t entry =
        entries_[nodes_[node].table + static_cast<uint32_t>(window >> (64 - kWindow))];
    state += entry + nodes_[node].adjustment;
    window <<= entry >> kPositionShift;
  }

 private:
  enum Table : uint8_t { kDcMany, kAcMany, kAcOne, kDcTail, kAcTail, kTablesInSlot };
  static constexpr int kEntries = 1 << kWindow;

  struct Node {
    uint32_t table;
    uint32_t adjustment;
  };

  static uint32_t offset(int slot, Table table) {
    return (slot * kTablesInSlot + table) * kTableRoom;
  }
  static constexpr int kTableRoom = kEntries + kShorts;  // tables are filled in whole vectors

  std::array<Node, 1 << kPositionShift> nodes_;
  std::array<uint16_t, size_t{jpeg::kMaxComponents} * kTablesInSlot * kTableRoom> entries_;
  std::array<uint8_t, jpeg::kMaxWalkedMcuBlocks> slots_{};
  uint32_t period_ = 0;
};

}  // namespace headrace::HEADRACE_ISA
