#include "formats/events.h"

#include <gmock/gmock.h>

#include <set>

#include "support/errors.h"
#include "support/files.h"

// tests/interop has TensorBoard itself read the files.
namespace hone {
namespace {

std::vector<Path> event_files_by_name(const Path& folder) {
  const std::set<Path> files{std::filesystem::directory_iterator(folder), {}};
  return {files.begin(), files.end()};
}

TEST(Events, AScalarIsInTheFileOnceItIsFlushed) {
  using namespace std::string_literals;
  const test::TempFolder folder;
  EventFile events(folder / "runs");
  events.add_scalar("loss", 300, 1.5);
  events.flush();
  const std::string bytes = read_file(event_files_by_name(folder / "runs").at(0));
  EXPECT_THAT(bytes, testing::HasSubstr("brain.Event:2"));
  EXPECT_THAT(bytes, testing::HasSubstr("\x10\xac\x02\x2a\x0d\x0a\x0b\x0a\x04loss\x15\0\0\xc0\x3f"s));
  events.flush();
  EXPECT_EQ(read_file(event_files_by_name(folder / "runs").at(0)), bytes);
}

TEST(Events, ANewFileSortsLastEvenIfTheClockIsBehind) {
  const test::TempFolder folder;
  folder.write("events.out.tfevents.9000000000.other.1.0", "earlier");
  for (const char* tag : {"first", "second"}) EventFile(folder.path()).add_scalar(tag, 1, 0);
  const std::vector<Path> files = event_files_by_name(folder.path());
  ASSERT_EQ(files.size(), 3);
  EXPECT_EQ(read_file(files[0]), "earlier");
  EXPECT_THAT(read_file(files[1]), testing::HasSubstr("first"));
  EXPECT_THAT(read_file(files[2]), testing::HasSubstr("second"));
}

TEST(Events, AFileInThePlaceOfTheFolderIsRefused) {
  const test::TempFolder folder;
  const Path file = folder.write("runs", "");
  EXPECT_THAT(test::refusal([&] { EventFile{file}; }), testing::HasSubstr(file.string()));
}

}  // namespace
}  // namespace hone
