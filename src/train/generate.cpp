#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/console.h"
#include "base/error.h"
#include "base/units.h"
#include "data/messages.h"
#include "train/commands.h"
#include "train/decoder.h"
#include "train/learner.h"
#include "train/weights_in.h"

namespace hone {
namespace {

constexpr int64_t usual_continuation = 64;
constexpr int64_t usual_answer = 512;
constexpr int64_t chat_history = 4096;  // tokens, besides the answer

void check_prompt(std::span<const Token> tokens, const LanguageModel& model) {
  if (tokens.empty()) refuse("the prompt is empty, and this tokenizer adds no first token of its own");
  if (const Token highest = std::ranges::max(tokens); highest >= model.vocabulary) {
    refuse(
        "the prompt has a token with the id {}, but the model has only {} ids\n  Is this the model's own "
        "tokenizer?",
        highest, model.vocabulary);
  }
  if (model.learned_positions && std::ssize(tokens) > model.max_positions) {
    refuse("the prompt has {}, but the model has only {} positions", count_of(std::ssize(tokens), "token"),
           model.max_positions);
  }
}

// The last new token is never read, and so takes no position.
int64_t new_tokens_allowed(const GenerationSettings& options, int64_t prompt_size,
                           const LanguageModel& model) {
  const int64_t asked = options.max_new_tokens.value_or(options.chat ? usual_answer : usual_continuation);
  const int64_t room = model.max_positions - prompt_size + 1;
  if (asked <= room) return asked;
  console::warn(fmt::format("the model has {} positions, so {}", model.max_positions,
                            model.learned_positions ? "it will stop after " + count_of(room, "new token")
                                                    : "a long answer may fall apart"));
  return model.learned_positions ? room : asked;
}

void warn_of_penalty(const Path& file) {
  if (is_file(file) && Fields::read(file).number("repetition_penalty", 0, 1e9, 1) != 1)
    console::warn(fmt::format("{}: its repetition_penalty is not applied", file.string()));
}

LanguageModel language_model_of(Source& source) {
  if (source.draws())
    refuse("{}: is a diffusion model\n  Give --prompt TEXT --output picture.png.", source.name());
  return read_model(source.config());
}

// All that is known before the weights are loaded.
struct Speaker {
  Speaker(const Settings& settings, bool chats)
      : source(settings.model),
        model(language_model_of(source)),
        files(source.tokenizer()),
        stops(source.stop_tokens(files.tokenizer)) {
    warn_of_penalty(source.generation_file());
    if (!chats) return;
    mention_default(chat.emplace(source.chat_template(files)));
    for (const Token token : chat->end_of_turn()) stops.push_back(token);
    if (const auto& system = settings.generation.system) messages.push_back(make_message("system", *system));
  }

  // For the answer to the messages, or else for the continuation of the text.
  [[nodiscard]] std::vector<Token> prompt(std::string_view text = "") const {
    return chat ? chat->prompt({messages}) : encode_text(files.tokenizer, text);
  }

  Source source;
  LanguageModel model;
  TokenizerFiles files;
  std::vector<Token> stops;
  std::optional<ChatTemplate> chat;
  Json messages = Json::array();
};

Job job_for(const Settings& settings, const Limits& limits, Speaker& speaker, int64_t prompt_size,
            int64_t longest) {
  return {network_form(speaker.source, settings, limits, longest, false),
          settings,
          1,
          std::min<int64_t>(round_up(prompt_size, 32), 256),
          [](Network& network, const Settings&, const Plan& plan) { const Decoder decoder(network, plan); },
          false};
}

class Generator {
 public:
  static Generator start(const Settings& settings, Device& device, Speaker& speaker, int64_t prompt_size,
                         int64_t longest) {
    const Limits limits(settings.device, &device);
    const Job job = job_for(settings, limits, speaker, prompt_size, longest);
    return {settings, device, speaker, job.form, require_plan(job, limits)};
  }

  Generator(const Settings& settings, Device& device, Speaker& speaker, const NetworkForm& form,
            const Plan& plan)
      : options_(settings.generation),
        key_(seed_key(settings, "samples")),
        speaker_(speaker),
        network_(form, plan.placement),
        decoder_(network_, plan) {
    network_.engine.allocate(device, disk_folder());
    start_network(network_, speaker.source, settings, false);
  }

  // An answer does not start with the space that follows a header such as "Assistant:".
  Generation run(std::span<const Token> prompt, int64_t most, const Listener& listener) {
    Generation result;
    const auto emit = [&](std::string piece) {
      if (speaker_.chat && result.text.empty()) piece.erase(0, piece.find_first_not_of(' '));
      result.text += piece;
      listener.on_text(piece);
    };
    StreamDecoder text(speaker_.files.tokenizer, prompt);
    for (int64_t i = 0; i < most; ++i) {
      const std::vector<float> logits =
          i == 0 ? decoder_.read_anew(prompt) : decoder_.read({&result.token_ids.back(), 1});
      const Token token =
          sample(logits, options_.temperature, options_.top_p, random::draw_long(key_, drawn_++));
      result.token_ids.push_back(token);
      if (std::ranges::count(speaker_.stops, token) > 0) break;
      emit(text.push(token));
    }
    emit(text.finish());
    listener.on_end(result);
    return result;
  }

 private:
  const GenerationSettings& options_;
  random::Key key_;
  uint64_t drawn_ = 0;
  const Speaker& speaker_;
  Network network_;
  Decoder decoder_;
};

// Forgets the oldest questions and answers, but not the system message, until the prompt fits.
std::vector<Token> prompt_within(Speaker& speaker, int64_t room) {
  Json& messages = speaker.messages;
  const int first = messages.front()["role"] == "system" ? 1 : 0;
  std::vector<Token> prompt = speaker.prompt();
  if (std::ssize(prompt) > room && std::ssize(messages) > first + 1)
    console::warn(
        fmt::format("the chat has outgrown {}, so its start is forgotten", count_of(room, "token")));
  while (std::ssize(prompt) > room && std::ssize(messages) > first + 1) {
    messages.erase(messages.begin() + first, messages.begin() + first + 2);
    prompt = speaker.prompt();
  }
  return prompt;
}

}  // namespace

void generate(const Settings& settings, Device& device, const Listener& listener) {
  const GenerationSettings& options = settings.generation;
  if (!options.chat && (options.system || settings.model.chat_template))
    refuse("--{} is for a chat\n  Add --chat.", options.system ? "system" : "chat_template");
  Speaker speaker(settings, options.chat);
  const std::string text = options.prompt.value_or("");
  speaker.messages.push_back(make_message("user", text));
  const std::vector<Token> prompt = speaker.prompt(text);
  check_prompt(prompt, speaker.model);
  const int64_t size = std::ssize(prompt);
  const int64_t most = new_tokens_allowed(options, size, speaker.model);
  Generator::start(settings, device, speaker, size, size + most - 1).run(prompt, most, listener);
}

void chat(const Settings& settings, Device& device, const std::function<std::optional<std::string>()>& ask,
          const Listener& listener) {
  Speaker speaker(settings, true);
  const int64_t most = settings.generation.max_new_tokens.value_or(usual_answer);
  const int64_t longest = std::min(speaker.model.max_positions, chat_history + most);
  Generator generator = Generator::start(settings, device, speaker, longest, longest);
  console::say("ready to chat: each line is a message, and the end of the input (Ctrl-D) ends it");

  std::optional<std::string> message = ask();
  if (!message) refuse("--prompt is missing, and standard input gave no message");
  for (; message; message = ask()) {
    speaker.messages.push_back(make_message("user", *message));
    const std::vector<Token> prompt = prompt_within(speaker, longest - std::min(most, longest / 4));
    const int64_t size = std::ssize(prompt);
    check_prompt(prompt, speaker.model);
    if (size > longest) {
      refuse("the message has {}, but a chat has room for {}\n  Give it with --chat --prompt.",
             count_of(size, "token"), format_count(longest));
    }
    const Generation answer = generator.run(prompt, std::min(most, longest - size + 1), listener);
    speaker.messages.push_back(make_message("assistant", answer.text));
  }
}

}  // namespace hone
