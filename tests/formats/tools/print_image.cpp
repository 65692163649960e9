// Reads lines of "INPUT OUTPUT WIDTH HEIGHT FILTER", and writes each picture as a PNG file of that size, or
// of its own if the width is 0. For each it prints the size in the header, or else the refusal's first line.
#include <iostream>

#include "base/error.h"
#include "base/file.h"
#include "formats/image.h"

int main() {
  std::string input;
  std::string output;
  hone::ImageSize size;
  int filter = 0;
  while (std::cin >> input >> output >> size.width >> size.height >> filter) {
    try {
      const std::string bytes = hone::read_file(input);
      const hone::ImageSize stated = hone::size_of_image(bytes, input);
      hone::Image image = hone::decode_image(bytes, input);
      if (size.width > 0) image = hone::resized(image, size, static_cast<hone::Filter>(filter));
      hone::write_file(output, hone::encode_png(image));
      std::cout << stated.width << ' ' << stated.height << '\n';
    } catch (const hone::InputError& error) {
      const std::string_view message = error.what();
      std::cout << message.substr(0, message.find('\n')) << '\n';
    }
  }
}
