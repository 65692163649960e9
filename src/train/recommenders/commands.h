#pragma once

#include "train/commands.h"
#include "train/source.h"

namespace hone {

EvalResult evaluate_recommender(Source& source, const Settings& settings, Device& device, Team& team);

}  // namespace hone
