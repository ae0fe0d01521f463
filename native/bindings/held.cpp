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

// What has lost its last native owner. The list takes no lock, so a fork can find none held.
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
