#include "causality/causality.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <set>

#include "causality/lone_memory.hpp"
#include "loader/devices.hpp"
#include "memgrid/ngram.hpp"
#include "train/trainer.hpp"

namespace memgrid {
namespace {

constexpr int64_t kLongestSequence = 128;
constexpr int64_t kSampleTokens = 8192;

using Text = std::vector<Token>;

/// The start of the training text, repeated if it is short.
Text sample_of(const Corpus& corpus) {
  Text sample;
  while (std::ssize(sample) < kSampleTokens && count_tokens(corpus.train) > 0) {
    for (const Tokens shard : corpus.train) {
      const Tokens part = shard.first(std::min<size_t>(shard.size(), kSampleTokens - sample.size()));
      sample.insert(sample.end(), part.begin(), part.end());
    }
  }
  sample.resize(kSampleTokens, corpus.end_token);
  return sample;
}

/// Computes the memory's saved numbers from the sample, beside two different validation sets.
void compute_saved_blindly(Model& model, const TrainingText& text, Tokens sample) {
  Corpus small = text.corpus;
  small.train = {sample};
  std::map<std::string, Counts> first;
  for (const Tokens validation : {sample.first(kSampleTokens / 3), sample.last(kSampleTokens / 2)}) {
    small.validation = {validation};
    model.compute_saved({small, text.bytes_of});
    for (const auto& [name, saved] : model.saved()) {
      if (first.try_emplace(name, *saved.numbers).first->second != *saved.numbers)
        throw Error(fmt::format("'{}' depends on the validation text, or differs from one run to the next", name));
    }
  }
}

/// The sequence with other tokens from `cut` on. They are real text where possible, which exact tables match.
Text changed_from(Tokens sequence, int64_t cut, Tokens other, int64_t vocab) {
  Text changed(sequence.begin(), sequence.end());
  for (int64_t t = cut; t < std::ssize(changed); ++t)
    changed[t] = other[t] != changed[t] ? other[t] : static_cast<Token>((changed[t] + 1) % vocab);
  return changed;
}

void require_unchanged_past(LoneMemory& memory, Tokens sample, const ModelShape& shape, int64_t time) {
  const std::array batch{sample.first(time), sample.subspan(time, time)};
  const LoneMemory::Numbers before = memory.run(batch);
  // By bits, so that NaN equals itself.
  const auto differs = [&](const LoneMemory::Numbers& after, int64_t first, int64_t count) {
    const size_t bytes = count * shape.width * sizeof(float);
    return std::memcmp(&before[first * shape.width], &after[first * shape.width], bytes) != 0;
  };
  if (differs(memory.run(batch), 0, 2 * time)) throw Error("it gives two results for the same tokens");

  // Odd and even cuts, so that pooling over groups of positions straddles one of them.
  int64_t sequence = 0;
  for (const int64_t cut : std::set<int64_t>{0, 1, 2, time / 2, time / 2 + 1, time - 1}) {
    if (cut >= time) continue;
    sequence = 1 - sequence;
    const Text changed = changed_from(batch[sequence], cut, sample.subspan((cut + 2) % 61 * time), shape.vocab);
    std::array other = batch;
    other[sequence] = changed;
    const LoneMemory::Numbers after = memory.run(other);
    for (int64_t t = cut - 1; t >= 0; --t) {
      if (differs(after, sequence * time + t, 1))
        throw Error(
            fmt::format("it peeks ahead: tokens from position {} on change what it adds at position {}", cut, t));
    }
    if (differs(after, (1 - sequence) * time, time))
      throw Error("it peeks across the batch: one sequence's tokens change what it adds to another");
  }
}

/// What decides a memory's graph.
Settings memory_configuration(const Settings& settings) {
  Settings::Map kept = settings.values();
  std::erase_if(kept, [](const auto& entry) {
    return !entry.first.starts_with("memory.") && !entry.first.starts_with("model.") &&
           !entry.first.starts_with("data.");
  });
  return Settings(kept);
}

std::unique_ptr<Device> open_checking_device(DeviceKind fallback) {
  const bool has_cpu = !survey_devices(DeviceKind::kCpu).devices.empty();
  return open_device(has_cpu ? DeviceKind::kCpu : fallback, {.threads = 1});
}

}  // namespace

void check_causality(const RunSpec& spec, const Registry& registry, const TrainingText& text, Device& device) {
  Model model = make_model(spec, registry, text.corpus.vocab, text.corpus.end_token);
  const int64_t time = std::min(model.shape().context, kLongestSequence);
  const Text sample = sample_of(text.corpus);
  const auto require_no_peek = [&](LoneMemory& memory) {
    require_unchanged_past(memory, sample, model.shape(), time);
    memory.randomise(-1);  // Opens what a ReLU shut the first time.
    require_unchanged_past(memory, sample, model.shape(), time);
  };
  std::optional<LoneMemory> memory(std::in_place, model, device, LoneMemory::Options{.batch = 2, .time = time});
  compute_saved_blindly(model, text, sample);
  require_no_peek(*memory);
  if (memory->forward().hash_numbers.empty()) return;
  require_no_peek(
      memory.emplace(model, device, LoneMemory::Options{.batch = 2, .time = time, .hashes_on_device = true}));
}

void require_causality_without_data(const RunSpec& spec, const Registry& registry, int64_t vocab, Token end_token,
                                    DeviceKind fallback) {
  Text tokens(kSampleTokens / 8 - 1);  // The sample repeats them, so that a table of frequent n-grams finds some.
  uint64_t state = 1;
  for (Token& token : tokens) token = static_cast<Token>(split_mix(state) % vocab);
  tokens.back() = end_token;
  const Corpus corpus{.vocab = vocab, .end_token = end_token, .train = {tokens}, .validation = {tokens}};
  try {
    check_causality(spec, registry, {corpus, [](Token token) { return std::to_string(token); }},
                    *open_checking_device(fallback));
  } catch (const Error& error) {
    throw Error(fmt::format("the plugin '{}' fails the causality check: {}", spec.settings.text("memory.plugin"),
                            error.what()));
  }
}

void CausalityCheck::require(const RunSpec& spec, const Corpus& corpus) {
  const LoadedPlugin* plugin = plugin_of(registry_, spec.settings, "memory");
  const Settings configuration = memory_configuration(spec.settings);
  if (plugin == nullptr || std::ranges::count(passed_, configuration) > 0) return;
  if (!device_) device_ = open_checking_device(fallback_);
  try {
    check_causality(spec, registry_, training_text(corpus), *device_);
  } catch (const SettingError&) {
    throw;
  } catch (const Error& error) {
    throw SettingError("memory.plugin",
                       fmt::format("the plugin '{}' fails the causality check: {}", plugin->name, error.what()));
  }
  passed_.push_back(configuration);
}

}  // namespace memgrid
