#include "backend/choice.h"

#include <climits>

#include "backend/cpu/cpu.h"
#include "backend/doctor/diagnosis.h"
#include "backend/doctor/scan.h"
#include "base/console.h"
#include "base/error.h"
#include "base/words.h"

namespace hone {
namespace {

using namespace doctor;

Wish wish_of(std::string_view spec) {
  if (spec == "auto") return {};
  for (const Vendor vendor : {Vendor::nvidia, Vendor::amd}) {
    if (spec == driver_name(vendor)) return {vendor};
    const std::string start = fmt::format("{}:", driver_name(vendor));
    const auto index = spec.starts_with(start) ? number_of(spec.substr(start.size())) : std::nullopt;
    if (index && *index <= INT_MAX) return {vendor, static_cast<int>(*index)};
  }
  refuse("--device is \"{}\", but it must be auto, cpu, cuda, cuda:N, hip or hip:N", spec);
}

// Asks no runtime whose answer could not change the choice. NVIDIA's may take seconds to start, so it does
// that once, in this process. AMD's must not start here before open_hip.
Machine machine_for(Wish wish) {
  Machine machine = read_machine(SystemTree());
  const auto is_wanted = [&](Vendor vendor) {
    return wish.vendor ? wish.vendor == vendor : !asked_for_no_card(machine, vendor);
  };
  if (is_wanted(Vendor::nvidia)) {
    machine.cuda = Runtime{cuda_runtime()};
    const std::optional<Card> best = choose(diagnose(machine), {Vendor::nvidia}).card;
    if (best && !best->is_integrated) return machine;
  }
  if (is_wanted(Vendor::amd)) machine.hip = ask_apart(Vendor::amd, machine);
  return machine;
}

// In the order of their indices. An integrated GPU would hold up the discrete ones.
std::vector<Card> cards_like(const Card& best, const Diagnosis& diagnosis) {
  std::vector<Card> cards;
  for (const Verdict& verdict : diagnosis.cards) {
    const Card& card = verdict.card;
    if (verdict.is_usable() && card.vendor == best.vendor && card.is_integrated == best.is_integrated)
      cards.push_back(card);
  }
  return cards;
}

[[noreturn]] void refuse_absent(std::string_view spec, Vendor vendor, const Machine& machine,
                                const Diagnosis& diagnosis) {
  std::vector<std::string> others;
  for (const Verdict& verdict : diagnosis.cards) {
    if (verdict.card.index) others.push_back(verdict.card.spec());
  }
  if (!others.empty())
    refuse("--device {}: there is no such card, only {}\n  `hone doctor` lists them.", spec, list_of(others));
  const std::optional<Problem> unwanted = asked_for_no_card(machine, vendor);
  if (unwanted) refuse("--device {}: {}", spec, unwanted->text());
  refuse(
      "--device {}: found no {} card\n  `hone doctor` lists what there is, and --device cpu does without a "
      "GPU.",
      spec, vendor == Vendor::amd ? "AMD" : "NVIDIA");
}

}  // namespace

Offer offer_for(std::string_view spec) {
  if (spec == "cpu" || spec.starts_with("sim:")) return {};
  const Wish wish = wish_of(spec);
  Machine machine = machine_for(wish);
  const Diagnosis diagnosis = diagnose(machine);
  const auto [card, remark, refusal] = choose(diagnosis, wish);
  if (!refusal.empty()) refuse("{}", refusal);
  if (!card && wish.vendor) refuse_absent(spec, *wish.vendor, machine, diagnosis);
  std::vector<Card> cards;
  if (card) cards = wish.index ? std::vector{*card} : cards_like(*card, diagnosis);
  return {std::move(cards), remark, std::move(machine)};
}

ChosenDevice choose_device(std::string_view spec, Ranks on_node) {
  if (spec.starts_with("sim:")) return {open_simulator(spec.substr(4))};
  auto [cards, remark, machine] = offer_for(spec);
  if (cards.size() > 1 && std::ssize(cards) < on_node.count) {
    refuse("this node has {} ranks, and only {} cards for them\n  `hone doctor` lists the cards.",
           on_node.count, cards.size());
  }
  if (!remark.empty() && on_node.leads()) console::say(remark);
  if (cards.empty()) return {open_cpu()};
  const Card& card = cards[cards.size() == 1 ? 0 : on_node.own];
  return {(card.vendor == Vendor::amd ? open_hip : open_cuda)(*card.index), card, std::move(machine)};
}

}  // namespace hone
