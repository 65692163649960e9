// Random numbers as pure functions of counters, so that no batch split, packing or thread count can
// change them. GPU kernels include this file too: it has no includes, and constexpr functions
// compile for any device.
#pragma once

namespace hone::random {

using Key = unsigned int;
static_assert(sizeof(Key) == 4);

// A bijection in which each input bit reaches every output bit. The constants are those of Chris
// Wellons's "lowbias32" (github.com/skeeto/hash-prospector).
constexpr Key mix(Key x) {
  x = (x ^ (x >> 16)) * 0x7feb352dU;
  x = (x ^ (x >> 15)) * 0x846ca68bU;
  return x ^ (x >> 16);
}

// The 32 random bits at place `counter` of the stream `key`. They also serve as the key of a new stream.
constexpr Key draw(Key key, Key counter) { return mix(key + (counter + 1) * 0x9e3779b9U); }

// The same, for streams longer than 2^32.
constexpr Key draw_long(Key key, unsigned long long counter) {
  return draw(key ^ (static_cast<Key>(counter >> 32) * 0x85ebca6bU), static_cast<Key>(counter));
}

// The stream that starts at place `count` of this one, and follows it as far as place 2^32.
constexpr Key skip(Key key, unsigned long long count) {
  return (key ^ (static_cast<Key>(count >> 32) * 0x85ebca6bU)) + static_cast<Key>(count) * 0x9e3779b9U;
}

// The stream of one token, at one place in the model, in one step. Its counter is the channel.
constexpr Key token_key(Key step, Key site, int example, int position) {
  return draw(draw(draw(step, site), static_cast<Key>(example)), static_cast<Key>(position));
}

// Uniform in (0, 1), and exact in fp32.
constexpr float uniform(Key bits) { return (static_cast<float>(bits >> 9) + 0.5F) * 0x1p-23F; }

// Dropout keeps a value when its bits are at least this.
constexpr Key drop_threshold(float probability) { return static_cast<Key>(probability * 0x1p24F) << 8; }

// The key of a name: any range of characters.
template <typename Text>
constexpr Key key_of(const Text& name) {
  Key key = 0;
  for (const char letter : name) key = draw(key, static_cast<unsigned char>(letter));
  return key;
}

}  // namespace hone::random
