#include "backend/doctor/card.h"

#include <fmt/core.h>

#include <climits>
#include <tuple>

#include "backend/doctor/scan.h"
#include "backend/gpu/cuda/driver.h"

namespace hone::doctor {
namespace {

// The partitions of a card differ in the last part of their addresses alone.
bool share_a_slot(std::string_view a, std::string_view b) {
  return !a.empty() && a.substr(0, a.find('.')) == b.substr(0, b.find('.'));
}

std::vector<Card> cards_in_kernel(const Machine& machine) {
  std::vector<Card> cards;
  const auto is_taken = [&](const PciCard& pci) {
    return std::ranges::any_of(cards, [&](const Card& card) { return card.address == pci.address; });
  };
  for (const KfdNode& node : machine.kfd) {
    const auto& bus = machine.pci;
    auto pci = std::ranges::find(bus, node.address, &PciCard::address);
    if (pci == bus.end()) {
      pci = std::ranges::find_if(
          bus, [&](const auto& other) { return share_a_slot(other.address, node.address); });
    }
    if (pci == bus.end()) {  // an old kernel leaves the domain out of the address
      pci = std::ranges::find_if(
          bus, [&](const auto& other) { return other.id.device == node.id.device && !is_taken(other); });
    }
    cards.push_back(pci == bus.end()
                        ? Card{.vendor = Vendor::amd, .kfd = node, .address = node.address}
                        : Card{.vendor = Vendor::amd, .pci = *pci, .kfd = node, .address = pci->address});
  }
  for (const PciCard& pci : machine.pci) {
    if (!is_taken(pci)) cards.push_back({.vendor = pci.id.vendor, .pci = pci, .address = pci.address});
  }
  return cards;
}

void add_from_runtime(std::vector<Card>& cards, Vendor vendor, const RuntimeCard& listed) {
  auto card = std::ranges::find_if(cards, [&](const Card& other) {
    return other.vendor == vendor && !other.runtime && share_a_slot(other.address, listed.pci_address);
  });
  if (card == cards.end()) card = cards.insert(card, {.vendor = vendor, .address = listed.pci_address});
  card->runtime = listed;
  card->index = listed.index;
}

void set_positions(const Machine& machine, std::vector<Card>& cards) {
  std::map<Vendor, int> counts;
  for (Card& card : cards) {
    bool is_counted = card.vendor == Vendor::nvidia && card.pci && card.pci->driver == "nvidia";
    if (card.kfd) {
      const auto node = machine.nodes.find(card.kfd->render_node);
      is_counted = !machine.has_dev || card.kfd->render_node.empty() ||
                   (node != machine.nodes.end() && node->second.error == 0);
    }
    if (is_counted) card.position = counts[card.vendor]++;
    if (machine.is_capture) card.index = card.position;
  }
}

void describe(Card& card) {
  const Model model = card.pci ? card.pci->model : card.kfd ? card.kfd->model : Model{};
  const auto first_of = []<typename T>(std::initializer_list<T> values) {
    const auto* found = std::ranges::find_if(values, [](const T& value) { return value != T{}; });
    return found == values.end() ? T{} : *found;
  };
  const RuntimeCard runtime = card.runtime.value_or(RuntimeCard{});
  std::string unnamed = card.vendor == Vendor::amd ? "AMD GPU" : "NVIDIA GPU";
  if (card.pci || card.kfd) {
    unnamed += fmt::format(" {:04x}:{:04x}", static_cast<int>(card.vendor),
                           (card.pci ? card.pci->id : card.kfd->id).device);
  }
  card.name = first_of({model.is_exact ? model.name : "", runtime.name, model.name, unnamed});
  card.target = first_of({card.kfd ? card.kfd->target : "", std::string(model.target), runtime.target});
  card.memory_bytes = first_of(
      {runtime.memory_bytes, card.kfd ? card.kfd->memory_bytes : 0, card.pci ? card.pci->memory_bytes : 0});
  card.is_integrated = runtime.is_integrated || is_integrated_target(card.target);
  card.listing = model.listing;
}

}  // namespace

std::string Card::spec() const { return index ? fmt::format("{}:{}", driver_name(vendor), *index) : ""; }

std::vector<Card> cards_of(const Machine& machine) {
  std::vector<Card> cards = cards_in_kernel(machine);
  for (const Vendor vendor : {Vendor::nvidia, Vendor::amd}) {
    if (const auto& runtime = machine.runtime(vendor)) {
      for (const RuntimeCard& listed : runtime->cards) add_from_runtime(cards, vendor, listed);
    }
    // A virtual machine or a sandbox may show a driver, and no PCI bus.
    const bool has_driver = vendor == Vendor::amd ? machine.is_wsl && machine.has_amd_driver_for_wsl
                                                  : machine.nodes.contains("/dev/nvidiactl");
    if (has_driver && std::ranges::count(cards, vendor, &Card::vendor) == 0)
      cards.push_back({.vendor = vendor});
  }
  set_positions(machine, cards);
  for (Card& card : cards) describe(card);
  std::ranges::sort(cards, {}, [](const Card& card) {
    return std::tuple(card.vendor == Vendor::amd, card.index.value_or(INT_MAX),
                      card.position.value_or(INT_MAX), card.address);
  });
  return cards;
}

std::string_view driver_name(Vendor vendor) { return vendor == Vendor::amd ? "hip" : "cuda"; }

const gpu::CompiledTarget* code_for(std::string_view target, std::span<const gpu::CompiledTarget> targets) {
  if (target.starts_with("sm_")) {
    if (target.ends_with('a')) target.remove_suffix(1);
    return gpu::cuda::best_target(targets, static_cast<int>(number_of(target.substr(3)).value_or(0)));
  }
  const auto found = std::ranges::find(targets, target, &gpu::CompiledTarget::name);
  return found == targets.end() ? nullptr : &*found;
}

}  // namespace hone::doctor
