// Ranks as threads of one process, with collectives of their own that are as unhelpful as they may be.
#pragma once

#include <functional>

#include "backend/device.h"

namespace hone::test {

// Calls `work` for each rank at once, with a device of the given --device value. The even ranks give their
// share of a collective as it starts, and the odd ones as it ends. What it leaves undefined is not a number.
void on_threads(int count, std::string_view device, const std::function<void(Device&, Ranks)>& work);

}  // namespace hone::test
