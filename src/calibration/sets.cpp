#include "calibration/sets.hpp"

#include <fmt/format.h>

#include <map>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/npy.hpp"
#include "ops/strided.hpp"

namespace onnxfit::calibration {
namespace {

std::string list_name(const std::string& stem) { return stem + ".txt"; }
std::string array_name(const std::string& stem, size_t input) { return fmt::format("{}-input{}.npy", stem, input); }

Tensor channels_last(const Tensor& image) {
  const Ints& own = image.dims();
  const Ints steps = row_major(own).strides;
  const Ints dims = {own[0], own[2], own[3], own[1]};
  std::vector<std::byte> elements(image.byte_size());
  copy_strided(dims, bit_width(image.dtype()) / 8, image.bytes().data, {{steps[0], steps[2], steps[3], steps[1]}},
               elements.data(), row_major(dims));
  return {image.dtype(), dims, Bytes::owning(std::move(elements))};
}

/// An .npy file that grows by one sample at a time.
class GrowingArray {
 public:
  explicit GrowingArray(const std::string& path) : file_(path) {}

  /// With `as_images`, channels go last and the samples join along their batch axis.
  void add(const std::string& name, Tensor sample, size_t count, bool as_images) {
    if (as_images && sample.rank() == 4) sample = channels_last(sample);
    if (file_.size() == 0) {
      Ints all = dims_ = sample.dims();
      if (!as_images || all.empty()) all.insert(all.begin(), 1);
      all.front() *= static_cast<int64_t>(count);
      file_.write(npy_header(sample.dtype(), all));
    }
    if (sample.dims() != dims_)
      fail("the size of {} differs between samples, so they make no calibration set", in_quotes(name));
    file_.write(sample);
  }
  void commit() { file_.commit(); }

 private:
  NewFile file_;
  Ints dims_;
};

}  // namespace

CalibrationSets::CalibrationSets(const Partition& partition, const Plan& plan, CalibrationFormat format)
    : format_(format) {
  for (size_t i = 0; i < partition.stages.size(); ++i) {
    if (partition.stages[i].place != Place::device) continue;
    const std::string& file = plan.stages[i].file;
    Set& set = sets_.emplace_back(Set{"calibration/" + file.substr(0, file.rfind('.'))});
    for (const Value* input : partition.stages[i].inputs) set.inputs.push_back(input->name);
  }
}

Strings CalibrationSets::names() const {
  Strings names;
  for (const Set& set : sets_) {
    if (format_ == CalibrationFormat::npy_list) names.push_back(list_name(set.stem));
    for (size_t i = 0; format_ != CalibrationFormat::npy_list && i < set.inputs.size(); ++i)
      names.push_back(array_name(set.stem, i));
  }
  return names;
}

Strings CalibrationSets::write(const CanonicalModel& model, Feeds feeds, const OutputFolder& folder) const {
  Strings tensors;
  for (const Set& set : sets_) tensors.insert(tensors.end(), set.inputs.begin(), set.inputs.end());
  Strings files = names();
  std::map<std::string, GrowingArray> arrays;
  std::map<std::string, std::string> lists;
  size_t sample = 0;
  observe(model, tensors, feeds, "writing the calibration set", [&](const NamedTensors& seen) {
    for (const auto& [stem, inputs] : sets_) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Tensor& tensor = seen.at(inputs[i]);
        if (format_ == CalibrationFormat::npy_list) {
          const std::string& name = files.emplace_back(array_name(fmt::format("{}-{}", stem, sample), i));
          write_npy(tensor, folder.file(name));
          lists[stem] += file_name_of(name) + (i + 1 < inputs.size() ? " " : "\n");
        } else {
          const std::string name = array_name(stem, i);
          arrays.try_emplace(name, folder.file(name))
              .first->second.add(inputs[i], tensor, feeds.size(), format_ == CalibrationFormat::nhwc_npy);
        }
      }
    }
    ++sample;
  });
  for (auto& [name, array] : arrays) array.commit();
  for (const auto& [stem, lines] : lists) write_file(folder.file(list_name(stem)), lines);
  return files;
}

}  // namespace onnxfit::calibration
