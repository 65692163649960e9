#include "text/accents.h"

#include <utf8proc.h>

#include <cstdlib>
#include <memory>

namespace hone {

std::string with_accents(const std::string& text, Accents accents) {
  const auto form = accents == Accents::joined ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE;
  utf8proc_uint8_t* bytes = nullptr;
  const auto count = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                                  &bytes, static_cast<utf8proc_option_t>(form | UTF8PROC_STABLE));
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, std::free);
  return count < 0 ? text : std::string(bytes, bytes + count);
}

}  // namespace hone
