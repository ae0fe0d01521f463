// Lets native threads own Python objects without ever taking the GIL.
#include <atomic>
#include <memory>

#include "bindings/bindings.h"

namespace headrace::bindings {
namespace {

struct Held {
  nb::object object;
  Held* next = nullptr;
};

// Objects that lost their last native owner. The list is lock-free, so a fork can't deadlock it.
std::atomic<Held*> unowned = nullptr;

}  // namespace

std::shared_ptr<const void> hold(nb::handle object) {
  release_unowned();
  return {std::make_unique<Held>(Held{nb::borrow(object)}).release(), [](Held* held) {
            held->next = unowned;
            while (!unowned.compare_exchange_weak(held->next, held)) continue;
          }};
}

void release_unowned() {
  for (Held* next = unowned.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<Held> held(next);
    next = held->next;
  }
}

}  // namespace headrace::bindings
