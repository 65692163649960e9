// From a --device value to a device.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "backend/device.h"
#include "backend/doctor/card.h"

namespace hone {

struct ChosenDevice {
  std::unique_ptr<Device> device;
  std::optional<doctor::Card> card;  // unless it is the CPU or the simulator
  doctor::Machine machine;           // as far as the choice needed to know it
};

struct Offer {
  std::vector<doctor::Card> cards;  // the best, and then those like it unless it was asked for by number
  std::string remark;               // on a card that was passed over
  doctor::Machine machine;
};

// Takes auto, cpu, cuda[:N], hip[:N] or sim:TARGET. Throws InputError, with the doctor's remedy, for a card
// that is not there or cannot be used. `auto` is the CPU only where there is no card, or where a variable
// asks for none.
Offer offer_for(std::string_view spec);

// The ranks of a node take the cards on offer in their order. One that is offered a single card takes it,
// since a launcher may show each rank its own. Throws InputError if there are too few.
ChosenDevice choose_device(std::string_view spec, Ranks on_node = {});

}  // namespace hone
