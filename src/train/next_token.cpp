#include "train/next_token.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "base/console.h"
#include "base/error.h"
#include "plan/differentiate.h"

namespace hone {
namespace {

constexpr int64_t token_step = 32;

enum : uint8_t { forward_segment, head_segment, backward_segment };

constexpr const char* rows_state = "rows of the chunk";
constexpr const char* labels_state = "labels of the chunk";
constexpr const char* weights_state = "weights of the chunk";
constexpr const char* rounding_state = "accumulation's key";

// Equal chunks of at most `limit`.
int64_t even_chunk(int64_t tokens, int64_t limit) {
  return round_up(ceil_div(tokens, ceil_div(tokens, limit)), token_step);
}

// The values of one chunk, with -1, which names no row, after the last.
std::vector<int32_t> chunk_at(const std::vector<int32_t>& values, int64_t first, int64_t size) {
  std::vector<int32_t> chunk(size, -1);
  std::copy_n(values.begin() + first, std::min(size, std::ssize(values) - first), chunk.begin());
  return chunk;
}

}  // namespace

int64_t bucket_of(int64_t tokens) {
  return round_up(
      tokens, std::max(token_step, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(tokens)) / 8)));
}

struct NextToken::Inputs {
  std::vector<Token> tokens;
  std::vector<Place> places;
  std::vector<int32_t> rows;  // the tokens that a target follows
  std::vector<Token> labels;  // and those targets

  void add(const ExampleView& example) {
    const auto begin = static_cast<int>(tokens.size());
    const auto size = static_cast<int>(example.size());
    tokens.insert(tokens.end(), example.tokens.begin(), example.tokens.end());
    for (int position = 0; position < size; ++position)
      places.push_back({position, static_cast<int>(example.number), begin, begin + size});
    for (const TargetRun run : example.runs) {
      for (int position = run.begin; position < run.end; ++position) {
        rows.push_back(begin + position - 1);
        labels.push_back(example.tokens[position]);
      }
    }
  }

  // Each filler token is a row of its own, with no target.
  void fill_to(int64_t size) {
    for (auto i = static_cast<int>(tokens.size()); i < size; ++i) places.push_back({0, 0, i, i + 1});
    tokens.resize(size, tokens.front());
  }
};

NextToken::Form NextToken::form_of(const Plan& plan, const Settings& settings, bool trains) {
  const int64_t most_tokens = round_up(plan.tokens, token_step);
  Form form{most_tokens, even_chunk(most_tokens, plan.chunk), trains,
            trains && (plan.splits || settings.steps.gradient_accumulation_steps > 1)};
  if (trains) form.savings = plan.lighter;
  form.savings.push_back(plan.savings);
  return form;
}

NextToken::NextToken(Network& network, Form form) : network_(network), form_(std::move(form)) {
  network_.engine.reserve(build(network_, form_, form_.most_tokens, form_.savings.back())->graph);
}

// The head sees only the tokens that have a target, a chunk at a time, so the logits of a whole batch never
// exist.
std::unique_ptr<Trunk> NextToken::build(Network& network, const Form& form, int64_t tokens,
                                        const Savings& savings) {
  const LanguageModel& model = network.form.model;
  auto trunk = std::make_unique<Trunk>(network.form, tokens,
                                       form.trains ? Trunk::Purpose::training : Trunk::Purpose::evaluation);
  Graph& graph = trunk->graph;
  const Tensor total = graph.state(loss_state, DType::f32, 1, 1);
  const Head head = model.head(trunk->root(), trunk->hidden);

  graph.begin_segment(true);
  const int64_t chunk = even_chunk(tokens, form.longest_chunk);
  const Tensor logits = graph.temporary(trunk->hidden.dtype, chunk, head.padded_entries());
  head.project(logits, graph.state(rows_state, DType::i32, chunk, 1));
  const Tensor losses =
      cross_entropy(logits, graph.state(labels_state, DType::i32, chunk, 1), model.vocabulary);
  add_column_sums(total, losses);

  if (form.trains) {
    const Tensor weights = graph.state(weights_state, DType::f32, chunk, 1);
    const Tensor rounding_key = form.accumulates ? graph.state(rounding_state, DType::i32, 1, 1) : Tensor{};
    differentiate(graph, {losses, weights, network.parameters.gradients_in(graph), rounding_key});
  }
  apply_savings(graph, savings, network.engine.layout());
  return trunk;
}

// Packing is not monotonic, so a smaller program could need more scratch than the largest. The next one then
// serves.
const NextToken::Bucket& NextToken::bucket_for(int64_t tokens) {
  expect(tokens <= form_.most_tokens, "a batch no larger than was reserved for");
  const int64_t size = std::min(bucket_of(tokens), form_.most_tokens);
  if (const auto found = buckets_.find(size); found != buckets_.end()) return found->second;
  if (too_large_.contains(size)) return bucket_for(size + 1);
  for (const Savings& savings :
       std::span(form_.savings).last(size == form_.most_tokens ? 1 : form_.savings.size())) {
    if (std::optional<Runnable> program =
            network_.engine.try_load(build(network_, form_, size, savings)->graph)) {
      return buckets_.emplace(size, Bucket{size, even_chunk(size, form_.longest_chunk), *std::move(program)})
          .first->second;
    }
  }
  too_large_.insert(size);
  return bucket_for(size + 1);
}

void NextToken::run_batch(Inputs batch, float target_weight, random::Key dropout_key) {
  Engine& engine = network_.engine;
  const Bucket& bucket = bucket_for(std::ssize(batch.tokens));
  batch.fill_to(bucket.tokens);
  network_.write_tokens(batch.tokens, batch.places);
  if (form_.trains) {
    network_.write_training_inputs(batch.tokens, dropout_key);
    engine.write(weights_state, std::vector<float>(bucket.chunk, target_weight));
  }

  engine.run(bucket.program, forward_segment);
  for (int64_t first = 0; first < std::ssize(batch.rows); first += bucket.chunk) {
    engine.write(rows_state, chunk_at(batch.rows, first, bucket.chunk));
    engine.write(labels_state, chunk_at(batch.labels, first, bucket.chunk));
    engine.run(bucket.program, head_segment);
  }
  if (form_.trains) engine.run(bucket.program, backward_segment);
}

Loss NextToken::start(std::span<const Batch> batches, random::Key key) {
  network_.engine.write(loss_state, std::array{0.0F});
  Loss loss;
  for (const Batch& batch : batches) {
    for (const ExampleView& example : batch) {
      loss.targets += example.targets();
      loss.tokens += example.size();
    }
  }
  // Every target of the step weighs the same, whichever micro-batch it falls in.
  const float target_weight = 1 / static_cast<float>(std::max<int64_t>(loss.targets, 1));
  uint64_t count = 0;
  const auto run_inputs = [&](Inputs inputs) {
    if (inputs.rows.empty()) return;
    if (form_.accumulates)
      network_.engine.write(rounding_state, std::array{random::draw_long(random::draw(key, 1), count++)});
    run_batch(std::move(inputs), target_weight, random::draw(key, 0));
  };
  for (const Batch& batch : batches) {
    Inputs inputs;
    for (const ExampleView& example : batch) {
      if (std::ssize(inputs.tokens) + example.size() > form_.most_tokens)
        run_inputs(std::exchange(inputs, {}));
      inputs.add(example);
    }
    run_inputs(std::move(inputs));
  }
  return loss;
}

Loss NextToken::finish(Loss counts) {
  counts.sum = network_.engine.read_float(loss_state);
  return counts;
}

Loss NextToken::run(const Dataset& dataset, int64_t batch_size) {
  Loss total;
  for (int64_t first = 0; first < dataset.windows(); first += batch_size) {
    console::status(fmt::format("evaluating: {}%", 100 * first / dataset.windows()));
    std::vector<int64_t> chosen(std::min(batch_size, dataset.windows() - first));
    std::iota(chosen.begin(), chosen.end(), first);
    const Loss loss = run(dataset.batches(chosen, batch_size));
    total = {total.sum + loss.sum, total.targets + loss.targets, total.tokens + loss.tokens};
  }
  console::clear_status();
  return total;
}

}  // namespace hone
