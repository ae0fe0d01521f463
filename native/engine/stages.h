// What a thread does with a task once it has left the queue.
#pragma once

#include "backends/workspace.h"
#include "engine/task.h"

namespace headrace {

// Returns how long it waited for storage. Time lost to other threads on a busy core is not that.
Clock::duration read(Task& task, Storage& storage, Stopwatch& stopwatch);

// Takes a task that has been read as far as native code can. It is done if it then needs nothing;
// a failure is left in its slot. Throws std::bad_alloc.
void process(Task& task, Workspace& workspace, Stopwatch& stopwatch);

}  // namespace headrace
