// Running a command on every rank.
#pragma once

#include <functional>

#include "backend/device.h"
#include "cli/request.h"
#include "ranks/team.h"

namespace hone::cli {

// Starts or meets the other ranks, if there are any, and calls `work` with this one's device. Returns its
// exit status, once all are done.
int on_ranks(const Request& request, const std::function<int(Device&, Team&)>& work);

}  // namespace hone::cli
