#include "analysis/open_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "causality/causality.hpp"
#include "loader/devices.hpp"
#include "store/own_files.hpp"
#include "store/records.hpp"
#include "support/text.hpp"
#include "train/step_graph.hpp"
#include "train/training.hpp"

namespace memgrid::analysis {
namespace {

constexpr std::array kTokenizerBlobs{"tokenizer.model", "tokenizer.json"};

std::string why_no_weights(const fs::path& folder) {
  const std::optional<RunRecord> record = read_record(folder);
  if (!record) {
    const fs::path checkpoint = folder / run_files::kCheckpoint;
    return "it has not finished; 'memgrid run' on its experiment takes it up" +
           (fs::exists(checkpoint) ? ", or name " + checkpoint.string() + " to open it as it stands" : "");
  }
  if (!record->result) return fmt::format("it {}: {}", to_string(record->state), record->cause);
  return fmt::format(
      "they were not kept. To train it again, delete that folder and run its experiment with: "
      "memgrid run FILE --set keep=weights --only id={}",
      read_stored_run(folder).id);
}

fs::path find_weights(const OpenOptions& options) {
  fs::path given = options.name;
  std::error_code unreadable;
  if (given.extension() == ".safetensors") return given;
  if (!given.empty() && fs::exists(given / run_files::kWeights, unreadable)) return given / run_files::kWeights;
  const fs::path folder = Store(options.results).find_run(options.name);
  if (fs::exists(folder / run_files::kWeights)) return folder / run_files::kWeights;
  throw Error(printable(fmt::format("the run {} has no weights: {}", folder.string(), why_no_weights(folder))));
}

/// Only these sections are resolved, so that a model opens without the plugins that merely trained it.
RunSpec resolve_sections(const Registry& registry, const ModelRecord& record, const std::vector<std::string>& sections,
                         Settings::Map changes = {}) {
  for (const auto& [key, value] : record.settings.values()) {
    if (std::ranges::count(sections, key.substr(0, key.find('.'))) > 0) changes.emplace(key, value);
  }
  if (!changes.contains("data.plugin")) changes.emplace("data.path", "/");
  changes.emplace("budget.flops", 1e15);
  return resolve_run(registry, record.seed, changes);
}

/// The backbone's plugin and the memories', by their sections.
std::map<std::string, std::string> model_plugins(const Settings& settings) {
  std::map<std::string, std::string> plugins{{"model", kDefaultBackbone}};
  if (settings.values().contains("model.plugin")) plugins["model"] = settings.text("model.plugin");
  for (const std::string& section : memory_sections(settings.values()))
    plugins[section] = settings.text(section + ".plugin");
  return plugins;
}

/// Adds the folders that the run was trained with, if a plugin is not at hand without them.
RunSpec resolve_model(Registry& registry, const ModelRecord& record, const fs::path& file, const OpenOptions& options) {
  const StoredRun run =
      fs::exists(file.parent_path() / run_files::kSettings) ? read_stored_run(file.parent_path()) : StoredRun();
  for (const auto& [section, plugin] : model_plugins(record.settings)) {
    for (const fs::path& folder : run.plugin_folders) {
      if (!registry.plugins().contains(plugin) && fs::is_directory(folder)) registry.add_folder(folder);
    }
    if (!registry.plugins().contains(plugin)) {
      throw Error(printable(
          fmt::format("{} needs the {} plugin '{}', which is missing; --plugin-path names its folder{}", file.string(),
                      section == "model" ? "model" : "memory", plugin, registry.list_problems())));
    }
    if (run.plugin_hashes.contains(plugin) && run.plugin_hashes.at(plugin) != registry.plugins().at(plugin).file_hash)
      options.on_warning(fmt::format("the plugin '{}' has been rebuilt since this model was trained", plugin));
  }
  return resolve_sections(registry, record, {"model", "memory", "memories", "train"});
}

/// Whether these builds of the model's plugins are those that trained the run beside the file to its score.
bool has_passed_in_its_run(const Registry& registry, const Settings& settings, const fs::path& file) {
  if (file.filename() != run_files::kWeights) return false;
  const std::optional<RunRecord> record = read_record(file.parent_path());
  // Release 0.1, whose results have no hash of the weights, trained memories that it had not checked.
  if (!record || !record->result || record->result->weights_hash.empty()) return false;
  return std::ranges::all_of(model_plugins(settings), [&](const auto& entry) {
    const auto trained = record->plugin_hashes.find(entry.second);
    return trained != record->plugin_hashes.end() && trained->second == registry.plugins().at(entry.second).file_hash;
  });
}

/// Generation reads every weight for every token, and does so faster from huge pages, which only a large block gets.
void declare_in_one_block(const Values& parameters, TensorStore& store) {
  const auto room = [](Value parameter) {
    return (type_of(parameter).bytes() / MemoryPlan::kAlignment + 1) * MemoryPlan::kAlignment;
  };
  const int64_t bytes = std::transform_reduce(parameters.begin(), parameters.end(), int64_t{0}, std::plus(), room);
  const DeviceMemory block = store.device().allocate(bytes, Placement::kDevice);
  std::byte* next = block.get();
  for (const Value parameter : parameters) {
    store.declare(parameter, DeviceMemory(block, next));
    next += room(parameter);
  }
}

std::unique_ptr<Device> open_chosen_device(const OpenOptions& options) {
  const DeviceKind kind = choose_device(options.device).kind;
  DeviceOptions wishes{.threads = options.threads};
  if (kind == DeviceKind::kCuda && options.choose_gpu_kernels) wishes.choices = options.choose_gpu_kernels();
  return open_device(kind, wishes);
}

}  // namespace

OpenModel::OpenModel(OpenOptions options)
    : options_(std::move(options)),
      file_(find_weights(options_)),
      record_(read_model_record(file_)),
      registry_(options_.plugin_folders),
      spec_(resolve_model(registry_, record_, file_.path(), options_)),
      device_(open_chosen_device(options_)),
      model_(make_model(spec_, registry_, record_.vocab, record_.end_token)),
      store_(*device_, spec_.settings.text("memory.storage") == "device" ? Placement::kDevice : Placement::kHost) {
  require_own_model_file(file_);
  if (!has_passed_in_its_run(registry_, settings(), file_.path())) {
    require_causality_without_data(spec_, registry_, record_.vocab, record_.end_token, device_->kind());
  }
  load_tensors();
}

void OpenModel::load_tensors() {
  Graph graph;
  model_.apply(graph, 1, 1);
  const bool maps = device_->kind() == DeviceKind::kCpu;
  if (maps) map_tables(file_, graph, store_);
  Values weights;
  for (const Value parameter : graph.leaves(Leaf::Kind::kParameter)) {
    if (graph.leaf(parameter)->role == Role::kTable) {
      store_.declare(parameter);
    } else {
      weights.push_back(parameter);
    }
  }
  declare_in_one_block(weights, store_);
  load_model_file(file_, model_, store_, maps);
  for (const auto& [name, tensor] : store_.tensors()) {
    if (maps && options_.checks_tables && tensor.leaf.role == Role::kTable) file_.read(name, [](std::string_view) {});
  }
}

const std::string& OpenModel::matrix_at(Site site, int64_t inputs) const {
  const DeclaredSite& declared = model_.site(site);
  const Shape wanted{declared.width, inputs};
  if (!declared.matrix.empty() && store_.tensors().at(declared.matrix).type.shape == wanted) return declared.matrix;
  throw Error(fmt::format("this needs the matrix {} that writes the site {}, and the model '{}' names none",
                          shape_text(wanted), to_string(site), model_.backbone().plugin->name));
}

const std::string& OpenModel::feed_forward_matrix(int64_t layer) const {
  return matrix_at(sites::FeedForwardOutput{layer}, model_.site(sites::FeedForwardHidden{layer}).width);
}

std::string OpenModel::name() const {
  const fs::path path = fs::weakly_canonical(fs::absolute(file_.path()));
  return path.filename() == run_files::kWeights ? path.parent_path().filename() : path.stem();
}

const Tokenizer& OpenModel::tokenizer() {
  if (!tokenizer_ && !options_.tokenizer.empty()) tokenizer_.emplace(options_.tokenizer);
  for (const char* blob : kTokenizerBlobs) {
    if (!tokenizer_ && file_.entries().contains(blob)) tokenizer_.emplace(blob, file_.read(blob));
  }
  if (!tokenizer_) {
    throw Error(fmt::format("{} holds no tokeniser, as its data had none; --tokenizer names the one that made the data",
                            printable(file_.path().string())));
  }
  if (tokenizer_->vocab() > record_.vocab) {
    throw Error(fmt::format("the tokeniser has {} tokens, and the model only {}", with_commas(tokenizer_->vocab()),
                            with_commas(record_.vocab)));
  }
  return *tokenizer_;
}

const Corpus& OpenModel::corpus() {
  if (corpus_) return *corpus_;
  Settings::Map changes;
  if (!options_.data.empty()) changes["data.path"] = fs::absolute(options_.data).string();
  Corpus opened;
  try {
    opened = open_corpus(registry_, resolve_sections(registry_, record_, {"data"}, changes).settings);
  } catch (const SettingError& error) {
    throw Error(fmt::format("cannot open the model's data: {}; --data names its folder", error.what()));
  }
  bool fits = opened.vocab == record_.vocab && opened.end_token == record_.end_token;
  for (const char* blob : kTokenizerBlobs) {
    if (!opened.tokenizer.empty() && file_.entries().contains(blob))
      fits = fits && read_file(opened.tokenizer) == file_.at(blob).bytes;
  }
  if (!fits) throw Error("the data was not made with the model's tokeniser; --data names a folder that was");
  return corpus_.emplace(std::move(opened));
}

void OpenModel::save(const fs::path& path, const Metadata& metadata) const {
  ModelFileContents contents{.record = record_, .metadata = metadata};
  for (const char* blob : kTokenizerBlobs) {
    if (file_.entries().contains(blob)) contents.blobs[blob] = file_.read(blob);
  }
  AtomicFile file(path);
  write_model_file(file, model_, store_, contents);
  file.commit();
}

void require_layer(const ModelShape& shape, int64_t layer) {
  if (layer >= 0 && layer < shape.blocks) return;
  throw Error(fmt::format("there is no layer {}: the model has layers 0 to {}", layer, shape.blocks - 1));
}

}  // namespace memgrid::analysis
