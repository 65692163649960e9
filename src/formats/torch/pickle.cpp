// The opcodes are those of Python's pickletools module.
#include "formats/torch/pickle.h"

#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/units.h"

namespace hone::torch {
namespace {

// It bounds time and memory. A tensor takes about 40 steps.
constexpr int64_t most_steps = 5'000'000;

constexpr std::string_view ordered_dict = "collections.OrderedDict";

// clang-format off
enum class Opcode : uint8_t {
  proto = 0x80, frame = 0x95, stop = '.', mark = '(',
  none = 'N', newtrue = 0x88, newfalse = 0x89, binint = 'J', binint1 = 'K', binint2 = 'M', long1 = 0x8a,
  binstring = 'T', short_binstring = 'U', binunicode = 'X', short_binunicode = 0x8c,
  empty_tuple = ')', tuple = 't', tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87,
  empty_list = ']', append = 'a', appends = 'e', empty_dict = '}', setitem = 's', setitems = 'u',
  binput = 'q', long_binput = 'r', memoize = 0x94, binget = 'h', long_binget = 'j',
  global = 'c', stack_global = 0x93, reduce = 'R', build = 'b', binpersid = 'Q',
};

constexpr auto other_opcodes = std::to_array<std::pair<uint8_t, std::string_view>>({
    {'0', "POP"}, {'1', "POP_MARK"}, {'2', "DUP"}, {'B', "BINBYTES"}, {'C', "SHORT_BINBYTES"}, {'F', "FLOAT"},
    {'G', "BINFLOAT"}, {'I', "INT"}, {'L', "LONG"}, {'P', "PERSID"}, {'S', "STRING"}, {'V', "UNICODE"},
    {'d', "DICT"}, {'g', "GET"}, {'i', "INST"}, {'l', "LIST"}, {'o', "OBJ"}, {'p', "PUT"}, {0x81, "NEWOBJ"},
    {0x82, "EXT1"}, {0x83, "EXT2"}, {0x84, "EXT4"}, {0x8b, "LONG4"}, {0x8d, "BINUNICODE8"}, {0x8e, "BINBYTES8"},
    {0x8f, "EMPTY_SET"}, {0x90, "ADDITEMS"}, {0x91, "FROZENSET"}, {0x92, "NEWOBJ_EX"}, {0x96, "BYTEARRAY8"},
    {0x97, "NEXT_BUFFER"}, {0x98, "READONLY_BUFFER"}});
// clang-format on

[[noreturn]] void refuse_stranger(std::string_view what) {
  refuse(
      "its pickle uses {}, which is no part of a dictionary of plain tensors\n"
      "  hone runs nothing from a pickle. If you trust the file, load it in PyTorch and save its tensors as "
      "safetensors.",
      what);
}

[[noreturn]] void refuse_opcode(Opcode opcode) {
  for (const auto& [code, name] : other_opcodes) {
    if (Opcode{code} == opcode) refuse_stranger(fmt::format("the opcode {}", name));
  }
  refuse_damage(fmt::format("its pickle has the byte {:#04x} for an opcode", static_cast<int>(opcode)));
}

// In two's complement.
Object integer_of(std::string_view bytes) {
  if (bytes.size() > sizeof(int64_t)) return {.kind = Object::Kind::long_integer, .text = bytes};
  int64_t number = !bytes.empty() && static_cast<int8_t>(bytes.back()) < 0 ? -1 : 0;
  bytes.copy(reinterpret_cast<char*>(&number), bytes.size());
  return {Object::Kind::integer, number};
}

}  // namespace

class Pickle::Machine {
 public:
  Machine(Pickle& result, Cursor& input, const IsAllowed& is_allowed)
      : result_(result), input_(input), is_allowed_(is_allowed) {}

  const Object* run() {
    const auto next = [&] { return Opcode{input_.number<uint8_t>()}; };
    if (next() != Opcode::proto) refuse_damage("its pickle names no protocol");
    if (const int protocol = input_.number<uint8_t>(); protocol < 2 || protocol > 5)
      refuse("is a pickle of protocol {}, and only 2 to 5 can be read", protocol);
    for (Opcode opcode = next(); opcode != Opcode::stop; opcode = next()) {
      spend(1);
      step(opcode);
    }
    if (stack_.size() != 1 || !marks_.empty()) refuse_damage("its pickle does not end with one object");
    return stack_.back();
  }

 private:
  using Kind = Object::Kind;
  using Items = std::vector<const Object*>;

  // clang-format off
  void step(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case frame: input_.take(8); return;
      case mark: return marks_.push_back(stack_.size());
      case none: return push({});
      case newtrue: return push({Kind::integer, 1});
      case newfalse: return push({Kind::integer, 0});
      case binint: return push({Kind::integer, input_.number<int32_t>()});
      case binint1: return push({Kind::integer, input_.number<uint8_t>()});
      case binint2: return push({Kind::integer, input_.number<uint16_t>()});
      case long1: return push(integer_of(input_.take(input_.number<uint8_t>())));
      case binstring: case binunicode: return push_text(input_.number<uint32_t>());
      case short_binstring: case short_binunicode: return push_text(input_.number<uint8_t>());
      case empty_tuple: return push({Kind::tuple});
      case tuple: return gather(Kind::tuple, pop_to_mark());
      case tuple1: return gather(Kind::tuple, pop(1));
      case tuple2: return gather(Kind::tuple, pop(2));
      case tuple3: return gather(Kind::tuple, pop(3));
      case empty_list: return push({Kind::list});
      case append: return extend(Kind::list, pop(1));
      case appends: return extend(Kind::list, pop_to_mark());
      case empty_dict: return push({Kind::dict});
      case setitem: return extend(Kind::dict, pop(2));
      case setitems: return extend(Kind::dict, pop_to_mark());
      case binput: return remember(input_.number<uint8_t>());
      case long_binput: return remember(input_.number<uint32_t>());
      case memoize: return remember(memo_.size());
      case binget: return recall(input_.number<uint8_t>());
      case long_binget: return recall(input_.number<uint32_t>());
      case global: return push_global({line(), line()});
      case stack_global: return push_global(names_in(pop(2)));
      case reduce: return record_call(pop(2));
      case build: return drop_attributes(*pop(1).front());
      case binpersid: return gather(Kind::persistent, pop(1));
      default: refuse_opcode(opcode);
    }
  }
  // clang-format on

  void spend(int64_t steps) {
    steps_ += steps;
    if (steps_ > most_steps)
      refuse("its pickle takes over {} steps, too many to read", format_count(most_steps));
  }

  void push(Object object) { stack_.push_back(&result_.objects_.emplace_back(std::move(object))); }
  void push_text(uint64_t size) { push({.kind = Kind::text, .text = input_.take(size)}); }
  void gather(Kind kind, Items items) { push({.kind = kind, .items = std::move(items)}); }

  void require(size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back()))
      refuse_damage("its pickle takes from an empty stack");
  }

  Object& top() {
    require(1);
    return *stack_.back();
  }

  Items pop(size_t count) {
    require(count);
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) refuse_damage("its pickle looks for a mark that it never set");
    Items items = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  void extend(Kind kind, const Items& more) {
    if (kind == Kind::dict && more.size() % 2 != 0) refuse_damage("its pickle has a key with no value");
    top().as(kind, "what its pickle adds items to");
    top().items.insert(top().items.end(), more.begin(), more.end());
  }

  void remember(uint64_t index) { memo_[index] = &top(); }

  void recall(uint64_t index) {
    if (!memo_.contains(index)) refuse_damage("its pickle recalls an object that it never stored");
    stack_.push_back(memo_.at(index));
  }

  std::string_view line() {
    const std::string_view text = input_.take(input_.rest().find('\n'));
    input_.take(1);
    return text;
  }

  static std::array<std::string_view, 2> names_in(const Items& pair) {
    return {pair[0]->as(Kind::text, "a module's name").text, pair[1]->as(Kind::text, "a global's name").text};
  }

  void push_global(std::array<std::string_view, 2> module_and_name) {
    const std::string& name =
        result_.globals_.emplace_back(fmt::format("{}.{}", module_and_name[0], module_and_name[1]));
    if (name != ordered_dict && !(is_allowed_ && is_allowed_(name))) refuse_stranger(in_quotes(name));
    push({.kind = Kind::global, .text = name});
  }

  void record_call(const Items& call) {
    const Object& arguments = call[1]->as(Kind::tuple, "the arguments of a call");
    if (call[0]->as(Kind::global, "what its pickle calls").text != ordered_dict)
      return gather(Kind::call, call);
    push({Kind::dict});
    if (arguments.items.empty()) return;
    // Python 2 passes the items as a list of pairs.
    const Items& pairs = arguments.items.front()->as(Kind::list, "the argument of OrderedDict").items;
    for (const Object* pair : pairs) {
      spend(1 + std::ssize(pair->as(Kind::list, "an item of an OrderedDict").items));
      extend(Kind::dict, pair->items);
    }
  }

  // A state_dict has the attribute _metadata, with the versions of its modules.
  void drop_attributes(const Object& attributes) {
    if (top().kind != Kind::dict || attributes.kind != Kind::dict)
      refuse_stranger("the opcode BUILD, other than for an OrderedDict's attributes");
  }

  Pickle& result_;
  Cursor& input_;
  const IsAllowed& is_allowed_;
  int64_t steps_ = 0;
  std::vector<Object*> stack_;
  std::vector<size_t> marks_;
  std::map<uint64_t, Object*> memo_;
};

Pickle::Pickle(Cursor& input, const IsAllowed& is_allowed) : root_(Machine(*this, input, is_allowed).run()) {}

const Object& Object::as(Kind wanted, std::string_view what) const {
  constexpr std::array words{"None",   "a number",     "a long number",         "a string", "a tuple",
                             "a list", "a dictionary", "a class or a function", "a tensor", "a storage"};
  if (kind == wanted) return *this;
  refuse("{} is {}, and not {}", what, words.at(static_cast<size_t>(kind)),
         words.at(static_cast<size_t>(wanted)));
}

std::string in_quotes(std::string_view name) { return json_excerpt(std::string(name.substr(0, 1000))); }

}  // namespace hone::torch
