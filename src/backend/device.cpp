#include "backend/device.h"

#include <fmt/core.h>

#include "backend/check/first_use.h"
#include "backend/choice.h"
#include "base/system.h"

namespace hone {
namespace {

// All that a card's results depend on.
std::string circumstances_of(const doctor::Card& card, const doctor::Machine& machine) {
  const doctor::Runtime& runtime = *machine.runtime(card.vendor);
  const gpu::CompiledTarget* code = doctor::code_for(card.runtime->target, machine.built);
  const auto blas = machine.variables.find("HONE_BLAS");
  return fmt::format("card {} at {}\nruntime {} {}\ndriver {} {}{}\nhone {}, HONE_BLAS {}, kernels {} {:x}\n",
                     card.name, card.address, runtime.library, runtime.version, machine.kernel,
                     machine.amdgpu_version, machine.nvidia_version, version(),
                     blas == machine.variables.end() ? "unset" : blas->second, code->name,
                     std::hash<std::string_view>()(code->packed_images));
}

}  // namespace

std::unique_ptr<Device> open_device(std::string_view spec, Ranks on_node) {
  auto [device, card, machine] = choose_device(spec, on_node);
  if (card) check_first_use(*device, card->spec(), circumstances_of(*card, machine));
  return std::move(device);
}

int count_cards(std::string_view spec) { return static_cast<int>(offer_for(spec).cards.size()); }

}  // namespace hone
