// Transfers over a network that fails, and from servers that are wrong.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "hub/http.h"
#include "hub/mock_hub.h"

namespace hone::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;

const ModelParts only_weights{.weights = true};

auto with_header(const std::string& name, const std::string& value) {
  return [=](const Request&, Reply& reply) { reply.headers[name] = value; };
}

TEST(Url, AnOriginIsSchemeHostAndPortHoweverTheyAreSpelled) {
  const hub::Url base = hub::Url::parse("https://hub.example/a/b").value();
  const auto origin = [&](const char* text) { return hub::Url::parse(text, &base).value().origin; };
  for (const char* same : {"/c", "c", "HTTPS://Hub.Example:443/c"})
    EXPECT_EQ(origin(same), base.origin) << same;
  for (const char* other : {"http://hub.example/", "http://hub.example:443/", "https://hub.example:444/",
                            "//cdn.hub.example/", "https://hub.example@other.example/"}) {
    EXPECT_NE(origin(other), base.origin) << other;
  }
}

TEST_F(Hub, TheTokenGoesToTheHubAlone) {
  settings.token = "hf_secret";
  locate();
  EXPECT_THAT(server.take_requests(), Each(Field(&Request::authorization, "Bearer hf_secret")));
  EXPECT_THAT(storage.take_requests(), ElementsAre(Field(&Request::authorization, "")));
}

TEST_F(Hub, ARenamedModelIsFollowedAndCachedUnderTheNameGiven) {
  const Path snapshot = locate_model("renamed/tiny", everything, "main", settings);
  EXPECT_EQ(snapshot, settings.cache / "models--renamed--tiny/snapshots" / head);
  EXPECT_EQ(read_file(snapshot / "model.safetensors"), weights);
}

TEST_F(Hub, RedirectsInCirclesOrToLocalFilesFail) {
  on_hub = with_header("Location", "/acme/tiny/resolve/main/config.json");
  EXPECT_THAT(failure(), HasSubstr("redirects more than"));
  on_hub = with_header("Location", "file://" + folder.write("private", "hello\n").string());
  EXPECT_THAT(failure(), HasSubstr("not safe to follow"));
}

TEST_F(Hub, RequestsGoThroughTheProxy) {
  MockServer proxy([](const Request&) { return Reply{.status = 502}; });
  const ScopedVariable lower_case("no_proxy", nullptr);
  const ScopedVariable upper_case("NO_PROXY", nullptr);
  const ScopedVariable http_proxy("http_proxy", proxy.url().c_str());
  EXPECT_THAT(failure(), HasSubstr("HTTP 502"));
  EXPECT_THAT(proxy.take_requests(), Contains(Field(&Request::target, StartsWith(server.url()))));
}

TEST_F(Hub, NoEtagOrCommitCanLeaveItsFolder) {
  for (const char* name : {"../../../escaped", "..", "a/b", ""}) {
    on_hub = with_header("X-Linked-ETag", fmt::format(R"("{}")", name));
    EXPECT_THAT(failure(), HasSubstr("unusable ETag")) << name;
    on_hub = with_header("X-Repo-Commit", name);
    EXPECT_THAT(failure(), HasSubstr("with the commit")) << name;
  }
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(Hub, AnAnswerForAnotherCommitFails) {
  on_hub = [](const Request& request, Reply& reply) {
    if (request.target.ends_with("tokenizer.json")) reply.headers["X-Repo-Commit"] = std::string(40, 'a');
  };
  EXPECT_THAT(failure(), HasSubstr("with the commit \"aaaa"));
}

TEST_F(Hub, ALogInPageIsNotTakenForAFile) {
  on_hub = [](const Request&, Reply& reply) { reply = {.headers = {{"ETag", "abc"}}, .body = "<html>"}; };
  EXPECT_THAT(failure(), HasSubstr("not a Hub's"));
}

TEST_F(Hub, AServersWordsCannotSteerTheTerminal) {
  on_hub = [](const Request&, Reply& reply) {
    reply = {.status = 403, .headers = {{"X-Error-Message", "no\033[2J entry"}}};
  };
  EXPECT_THAT(refusal(), AllOf(HasSubstr("entry"), Not(HasSubstr("\033"))));
}

TEST_F(Hub, PassingFailuresAreTriedAgain) {
  for (const int status : {0, 429, 503}) {
    fs::remove_all(settings.cache);
    int failures = settings.attempts - 1;
    on_hub = [&](const Request&, Reply& reply) {
      if (failures-- > 0) reply = {.status = status};
    };
    EXPECT_EQ(read_file(locate() / "config.json"), "hello\n") << status;
  }
}

TEST_F(Hub, LastingFailuresEndAfterTheLastAttempt) {
  on_hub = [](const Request&, Reply& reply) { reply = {.status = 503}; };
  EXPECT_THAT(failure(), AllOf(HasSubstr("acme/tiny"), HasSubstr("HTTP 503"), HasSubstr("HF_ENDPOINT")));
  EXPECT_THAT(server.take_requests(), SizeIs(settings.attempts));
}

TEST_F(Hub, ADownloadThatKeepsBreakingGoesOnAsLongAsItGains) {
  on_storage = [](const Request&, Reply& reply) { reply.cut_after = 8; };
  EXPECT_EQ(read_file(locate(only_weights) / "model.safetensors"), weights);
  EXPECT_THAT(ranges_asked(), ElementsAre("", "bytes=8-", "bytes=16-", "bytes=24-", "bytes=32-"));
}

TEST_F(Hub, TheNextRunResumesAndErrorPagesStayOutOfTheFile) {
  on_storage = [](const Request& request, Reply& reply) {
    if (!request.range.empty()) reply = {.status = 403, .body = "the link has expired"};
    reply.cut_after = 20;
  };
  EXPECT_THAT(failure(only_weights), HasSubstr("HTTP 403"));
  EXPECT_EQ(read_file(weights_blob(".incomplete")), weights.substr(0, 20));
  EXPECT_FALSE(fs::exists(weights_blob()));

  on_storage = nullptr;
  storage.take_requests();
  EXPECT_EQ(read_file(locate(only_weights) / "model.safetensors"), weights);
  EXPECT_THAT(ranges_asked(), ElementsAre("bytes=20-"));
  EXPECT_FALSE(fs::exists(weights_blob(".incomplete")));
}

TEST_F(Hub, AServerThatMishandlesRangesStillYieldsTheFile) {
  const Reply whole{.body = weights};
  const Reply misplaced{
      .status = 206, .headers = {{"Content-Range", "bytes 1-35/36"}}, .body = weights.substr(1)};
  for (const Reply& ranged : {whole, misplaced, Reply{.status = 416}}) {
    fs::remove_all(settings.cache);
    folder.write(weights_blob(".incomplete"), weights.substr(0, 10));
    on_storage = [&](const Request& request, Reply& reply) {
      if (!request.range.empty()) reply = ranged;
    };
    EXPECT_EQ(read_file(locate(only_weights) / "model.safetensors"), weights) << ranged.status;
  }
}

TEST_F(Hub, ADamagedPartialFileIsThrownAway) {
  for (const size_t size : {size_t{5}, weights.size(), weights.size() + 1}) {
    fs::remove_all(settings.cache);
    folder.write(weights_blob(".incomplete"), std::string(size, '?'));
    EXPECT_EQ(read_file(locate(only_weights) / "model.safetensors"), weights) << size;
  }
}

TEST_F(Hub, WrongContentsNeverEnterTheCache) {
  on_storage = [](const Request&, Reply& reply) { reply.body[3] = '?'; };
  EXPECT_THAT(failure(only_weights), HasSubstr("does not have the hash"));
  on_storage = [](const Request&, Reply& reply) { reply.body += "more"; };
  EXPECT_THAT(failure(only_weights), HasSubstr("more than the 36 bytes"));
  on_storage = [](const Request&, Reply& reply) { reply = {.body = "short"}; };
  EXPECT_THAT(failure(only_weights), HasSubstr("only 5 of 36 bytes"));
  EXPECT_FALSE(fs::exists(weights_blob()));

  on_hub = [](const Request&, Reply& reply) {
    if (reply.body == "hello\n") reply.body = "jello\n";
  };
  EXPECT_THAT(failure({.config = true}), HasSubstr("does not have the hash"));
  EXPECT_FALSE(fs::exists(repository() / "snapshots"));
}

TEST_F(Hub, AMirrorThatGivesNoHashIsUsedWithAWarning) {
  on_hub = [](const Request&, Reply& reply) { reply.headers.erase("X-Linked-ETag"); };
  testing::internal::CaptureStderr();
  EXPECT_EQ(read_file(locate({.config = true}) / "config.json"), "hello\n");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("only the size is checked"));
}

TEST_F(Hub, AFileTooLargeForTheDiskIsNotBegun) {
  on_hub = with_header("X-Linked-Size", "4000000000000000000");
  EXPECT_THAT(failure(only_weights), HasSubstr("HF_HOME"));
  EXPECT_THAT(storage.take_requests(), SizeIs(0));
}

TEST_F(Hub, ADownloadHoldsTheLockThatPythonWouldTake) {
  const Path lock = settings.cache / ".locks/models--acme--tiny" / weights_blob(".lock").filename();
  const auto is_locked = [&] {
    const int descriptor = open(lock.c_str(), O_RDWR | O_CLOEXEC);
    const bool locked = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(descriptor);
    return locked;
  };
  bool locked_meanwhile = false;
  on_storage = [&](const Request&, Reply&) { locked_meanwhile = is_locked(); };
  locate(only_weights);
  EXPECT_TRUE(locked_meanwhile);
  EXPECT_FALSE(is_locked());
}

}  // namespace
}  // namespace hone::test
