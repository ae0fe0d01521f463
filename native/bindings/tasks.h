#pragma once

#include "bindings/bindings.h"
#include "engine/task.h"

namespace headrace::bindings {

struct TaskHandle {
  Task task;
  InstructionSet instruction_set;
  StageTimes times{};
};

}  // namespace headrace::bindings
