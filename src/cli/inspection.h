// How `inspect` shows a data set.
#pragma once

#include "cli/request.h"
#include "train/commands.h"

namespace hone::cli {

// Hands the text for standard output to `put`, piece by piece.
void show(const Inspection& inspection, const Request& request,
          const std::function<void(std::string_view)>& put);
void show(const std::vector<PictureFacts>& pictures, const Request& request,
          const std::function<void(std::string_view)>& put);

}  // namespace hone::cli
