# Each family has a Config, an attention and an mlp of its own.
hone_library(models APART USES hone_nn FOLDERS diffusion)

# The catalogue is built into the program.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS catalogue.json)
file(READ catalogue.json catalogue)
file(CONFIGURE OUTPUT catalogue_text.cpp @ONLY CONTENT [[
namespace hone {
constexpr const char* text = R"json(@catalogue@)json";
const char* catalogue_text() { return text; }
}  // namespace hone
]])
target_sources(hone_models PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/catalogue_text.cpp)
