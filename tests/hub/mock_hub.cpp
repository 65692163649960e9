#include "hub/mock_hub.h"

#include <cstdlib>

#include "base/system.h"
#include "hub/digest.h"
#include "support/errors.h"

namespace hone::test {
namespace {

std::span<const std::byte> bytes_of(const std::string& text) { return std::as_bytes(std::span(text)); }

// "/a/b/c" gives "a", and becomes "/b/c".
std::string take_segment(std::string& path) {
  std::string segment = path.substr(1, path.find('/', 1) - 1);
  path.erase(0, segment.size() + 1);
  return segment;
}

Reply contents(const Request& request, const std::string& body) {
  if (request.range.empty()) return {.body = body};
  const size_t first = std::stoul(request.range.substr(request.range.find('=') + 1));
  return {.status = 206,
          .headers = {{"Content-Range", fmt::format("bytes {}-{}/{}", first, body.size() - 1, body.size())}},
          .body = body.substr(first)};
}

void set_variable(const char* name, const char* value) {
  expect((value != nullptr ? setenv(name, value, 1) : unsetenv(name)) == 0, "a variable to be set");
}

}  // namespace

ScopedVariable::ScopedVariable(const char* name, const char* value) : name_(name), old_(environment(name)) {
  set_variable(name, value);
}

ScopedVariable::~ScopedVariable() { set_variable(name_, old_ ? old_->c_str() : nullptr); }

Hub::Hub()
    : storage([this](const Request& request) {
        Reply reply = answer_as_storage(request);
        if (on_storage) on_storage(request, reply);
        return reply;
      }),
      server([this](const Request& request) {
        Reply reply = answer_as_hub(request);
        if (on_hub) on_hub(request, reply);
        return reply;
      }) {
  settings = {.endpoint = server.url(), .cache = folder / "hub", .attempts = 3, .first_pause_seconds = 0};
  push({{"config.json", "hello\n"},
        {"tokenizer.json", "tokens"},
        {"tokenizer_config.json", ""},
        {"model.safetensors", weights},
        {"pytorch_model.bin", "pickle"}});
}

Path Hub::locate(const ModelParts& parts, const std::string& revision) {
  return locate_model("acme/tiny", parts, revision, settings);
}

std::string Hub::refusal(const ModelParts& parts, const std::string& revision) {
  return test::refusal([&] { locate(parts, revision); });
}

std::string Hub::failure(const ModelParts& parts) {
  try {
    locate(parts);
  } catch (const RunError& error) {
    return error.what();
  }
  return "(nothing failed)";
}

void Hub::push(const Files& files) {
  head = hub::git_sha1(bytes_of(head));
  commits[head] = files;
}

Path Hub::weights_blob(const std::string& suffix) const {
  return repository() / "blobs" / (hub::sha256(bytes_of(weights)) + suffix);
}

std::vector<std::string> Hub::ranges_asked() {
  std::vector<std::string> ranges;
  for (const Request& request : storage.take_requests()) ranges.push_back(request.range);
  return ranges;
}

Reply Hub::answer_as_storage(const Request& request) {
  std::string path = request.target;
  const Files& files = commits.at(take_segment(path));
  return contents(request, files.at(path.substr(1)));
}

// The summary names at most 1,000 files, and the tree comes in pages of that many.
Reply Hub::answer_with_listing(const std::string& target) {
  constexpr size_t page = 1000;
  const size_t cursor = target.find("cursor=");
  const size_t first = cursor == std::string::npos ? 0 : std::stoul(target.substr(cursor + 7));
  std::string entries;
  size_t index = 0;
  for (const auto& [name, body] : commits[head]) {
    if (index++ - first >= page) continue;
    entries += fmt::format(R"({0}{{"type": "file", "path": "{1}", "rfilename": "{1}"}})",
                           entries.empty() ? "" : ",", name);
  }
  if (target.ends_with("/revision/main"))
    return {.body = fmt::format(R"({{"sha": "{}", "siblings": [{}]}})", head, entries)};
  Reply reply{.body = fmt::format(R"([{{"type": "directory", "path": "data.json"}}, {}])", entries)};
  if (first + page < index) {
    reply.headers["Link"] = fmt::format(R"(<{}{}&cursor={}>; rel="next")", server.url(),
                                        target.substr(0, target.find('&')), first + page);
  }
  return reply;
}

Reply Hub::answer_as_hub(const Request& request) {
  std::string path = request.target;
  if (path.starts_with("/api/datasets/acme/tiny/")) return answer_with_listing(path);
  if (path.starts_with("/datasets/")) take_segment(path);
  const std::string owner = take_segment(path);
  if (owner == "small") {
    Reply reply = answer_as_storage({.target = path, .range = request.range});
    reply.headers["ETag"] = R"(W/"of-the-proxy")";
    return reply;
  }
  if (owner == "renamed") return {.status = 307, .headers = {{"Location", "/acme" + path}}};
  if (owner != "acme" || take_segment(path) != "tiny" || take_segment(path) != "resolve") {
    return {.status = 401, .headers = {{"X-Error-Message", "Invalid username or password."}}};
  }

  const std::string revision = take_segment(path);
  const std::string commit = revision == "main" || revision == "refs%2Fpr%2F1" ? head : revision;
  if (!commits.contains(commit)) return {.status = 404, .headers = {{"X-Error-Code", "RevisionNotFound"}}};
  const auto file = commits[commit].find(path.substr(1));
  if (file == commits[commit].end()) {
    return {.status = 404, .headers = {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}}};
  }

  Reply reply{.status = 307, .headers = {{"X-Repo-Commit", commit}}, .body = "Temporary Redirect"};
  if (path.ends_with(".safetensors")) {
    reply.headers["Location"] = fmt::format("{}/{}{}", storage.url(), commit, path);
    reply.headers["X-Linked-ETag"] = fmt::format(R"("{}")", hub::sha256(bytes_of(file->second)));
    reply.headers["X-Linked-Size"] = std::to_string(file->second.size());
  } else {
    reply.headers["Location"] = fmt::format("/small/{}{}", commit, path);
    reply.headers["X-Linked-ETag"] = fmt::format(R"("{}")", hub::git_sha1(bytes_of(file->second)));
  }
  return reply;
}

}  // namespace hone::test
