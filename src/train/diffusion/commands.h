// What `eval` and `prepare` do with a diffusion model.
#pragma once

#include "train/commands.h"

namespace hone {

EvalResult evaluate_pictures(Source& source, const Settings& settings, Device& device, Team& team);
int64_t prepare_pictures(Source& source, const Settings& settings);

}  // namespace hone
