#include "driver/destination.hpp"

#include <fmt/format.h>

#include "io/model_encoder.hpp"
#include "io/onnx_file.hpp"
#include "numerics/compare.hpp"

namespace onnxfit {
namespace {

constexpr const char* weights_file = "weights.data";
constexpr size_t hashed_bytes = 1024;

}  // namespace

OutputFolder& Destination::open(const std::string& folder, Strings inputs) {
  return folder_ ? *folder_ : folder_.emplace(folder, std::move(inputs));
}

std::string Destination::name_for(const std::string& file) const {
  if (plans_.empty()) return file;
  const size_t dot = file.rfind('.');
  return fmt::format("{}-{}{}", file.substr(0, dot), sizes_.at(plans_.size()), file.substr(dot));
}

void Destination::name_files(Plan& plan) const {
  plan.model = name_for(plan.model);
  for (PlanStage& stage : plan.stages) stage.file = name_for(stage.file);
}

void Destination::write(const FileModel& model, const std::string& file) {
  if (!is_shared()) return write_model(model, folder_->file(file));
  const auto share = [this](const Tensor& tensor) { return store(tensor); };
  write_model(model, folder_->file(file), {.data_file = weights_file, .store = share});
}

uint64_t Destination::store(const Tensor& tensor) {
  const Tensor flat = tensor.reshaped({tensor.size()});
  const size_t length = std::min(hashed_bytes, flat.byte_size());
  const PieceReader read = flat.reader();
  const size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(read(0, length)), length}) + flat.byte_size();
  for (auto [entry, end] = stored_.equal_range(hash); entry != end; ++entry) {
    if (same_elements(entry->second.first, flat)) return entry->second.second;
  }
  if (!weights_) weights_.emplace(folder_->file(weights_file));
  return stored_.emplace(hash, std::pair(flat, append_aligned(*weights_, flat)))->second.second;
}

bool Destination::add(Plan plan) {
  plans_.push_back(std::move(plan));
  if (plans_.size() < sizes_.size()) return false;
  Plan whole = plans_.front();
  whole.variants.assign(plans_.begin() + 1, plans_.end());
  for (Plan& variant : whole.variants) {
    // A reader that knows nothing of variants still knows that these belong to the folder.
    whole.files.push_back(variant.model);
    for (const PlanStage& stage : variant.stages) {
      if (stage.file != variant.model) whole.files.push_back(stage.file);
    }
    for (std::string& file : std::exchange(variant.files, {})) whole.files.push_back(std::move(file));
  }
  if (weights_) {
    weights_->commit();
    whole.files.emplace_back(weights_file);
  }
  write_file(folder_->file(plan_file_name), plan_json(whole));
  return true;
}

}  // namespace onnxfit
