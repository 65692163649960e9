// The README.md of a run's folder, with the header that the Hugging Face Hub reads.
#pragma once

#include <string>

#include "train/history.h"

namespace hone {

std::string model_card(const Settings& settings, const std::string& model, const History& history,
                       const std::string& command, Ranks ranks, bool chats, bool is_quantized);

}  // namespace hone
