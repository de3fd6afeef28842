#include "io/output_folder.hpp"

#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "io/earlier_result.hpp"
#include "io/files.hpp"

namespace onnxfit {
namespace {

/// Beside the destination if that can be renamed, else inside it.
Path staging_parent(const Path& destination) {
  Path parent = destination.parent_path();
  if (fs::exists(destination)) return can_rename(destination) && !same_file(destination, ".") ? parent : destination;
  while (!fs::exists(parent) && parent.has_relative_path()) parent = parent.parent_path();
  return parent;
}

void remove_abandoned(const Path& parent, const std::string& prefix) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    if (file_name_of(entry.path()).starts_with(prefix) && try_lock(entry.path())) fs::remove_all(entry.path(), ignored);
  }
}

void replace_folder(const Path& staging, const Path& destination, const Path& aside) {
  fs::rename(destination, aside);
  try {
    fs::rename(staging, destination);
  } catch (const fs::filesystem_error&) {
    fs::rename(aside, destination);
    throw;
  }
}

/// Afterwards `staging` holds the earlier result.
void swap_folders(const Path& staging, const Path& destination) {
  if (exchange_folders(staging, destination)) return;
  const Path aside = random_name(destination.text() + ".earlier-");
  replace_folder(staging, destination, aside);
  fs::rename(aside, staging);
}

/// For a folder that cannot be swapped. The plan comes last, so no plan describes a mixture.
void move_files(const Path& staging, const Path& destination) {
  fs::remove(destination / "plan.json");
  for (const std::string& name : entries_of(destination)) fs::remove_all(destination / name);
  for (const std::string& name : entries_of(staging)) {
    if (name != "plan.json") fs::rename(staging / name, destination / name);
  }
  if (fs::exists(staging / "plan.json")) fs::rename(staging / "plan.json", destination / "plan.json");
}

[[noreturn]] void fail_to_write(const std::string& folder, const fs::filesystem_error& error) {
  fail("cannot write the folder {}: {}", in_quotes(folder), error.code().message());
}

}  // namespace

std::string unused_name(const std::string& wanted) {
  std::string path = wanted;
  std::error_code ignored;
  for (int number = 2; fs::exists(fs::symlink_status(Path(path), ignored)); ++number)
    path = fmt::format("{}-{}", wanted, number);
  return path;
}

std::optional<std::string> folder_instead_of(const std::string& path) {
  constexpr std::string_view extension = ".onnx";
  if (!lower_case(path).ends_with(extension) || is_folder(path)) return std::nullopt;
  const std::string stem = path.substr(0, path.size() - extension.size());
  return file_name_of(stem).empty() ? stem + "fitted" : stem;
}

OutputFolder::OutputFolder(std::string path, std::vector<std::string> inputs)
    : shown_(std::move(path)), inputs_(std::move(inputs)) {
  if (shown_.empty()) fail("the output folder's name is empty");
  if (const std::optional<std::string> folder = folder_instead_of(shown_)) {
    fail("{} names a model, not a folder: write to {}, and the model will be {}", in_quotes(shown_), in_quotes(*folder),
         in_quotes(*folder + "/model.onnx"));
  }
  try {
    destination_ = fs::weakly_canonical(fs::absolute(Path(shown_)));
    if (!destination_.has_filename()) destination_ = destination_.parent_path();
    static_cast<void>(check_replaceable());

    const Path parent = staging_parent(destination_);
    const std::string prefix = fmt::format("{}{:x}-", staging_prefix, std::hash<std::string>()(destination_));
    remove_abandoned(parent, prefix);
    staging_ = parent / random_name(prefix);
    fs::create_directory(staging_);
    lock_ = try_lock(staging_);
  } catch (const fs::filesystem_error& error) {
    fail_to_write(shown_, error);
  }
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

std::string OutputFolder::file(std::string_view name) const {
  if (name.empty() || leaves_folder(name)) {
    fail("{} is not the name of a file in the output folder", in_quotes(name));
  }
  const Path path = staging_ / name;
  try {
    fs::create_directories(path.parent_path());
  } catch (const fs::filesystem_error& error) {
    fail_to_write(shown_, error);
  }
  return path;
}

std::vector<std::string> OutputFolder::check_replaceable() const {
  if (!fs::exists(destination_)) return {};
  if (!fs::is_directory(destination_)) fail("{} exists and is not a folder", in_quotes(shown_));
  for (const Path input : inputs_) {
    // A pipe, as in --deny <(grep ...), has no path to resolve.
    if (input.empty() || fs::is_fifo(input)) continue;
    const Path own_folder = fs::weakly_canonical(fs::absolute(input).parent_path());
    if (is_inside(own_folder, destination_) || is_inside(fs::weakly_canonical(fs::absolute(input)), destination_)) {
      fail("the folder {} holds the input {}, so it is not replaced; choose another", in_quotes(shown_),
           in_quotes(input.text()));
    }
  }
  EarlierResult earlier = inspect_folder(destination_);
  if (!earlier.foreign.empty()) {
    fail("the folder {} is not empty and not just an earlier result: it holds {}; choose another, or empty it",
         in_quotes(shown_), quoted_list(earlier.foreign));
  }
  if (!earlier.edited.empty()) {
    fail(
        "the folder {} is not replaced, since {} changed after onnxfit wrote it; choose another folder, or first move "
        "or delete what was edited",
        in_quotes(shown_), quoted_list(earlier.edited));
  }
  return std::move(earlier.unrecorded);
}

/// Without checksums, nothing shows what was edited. Models are set aside with their folder. But text is there to be
/// edited and then built or read where it lies, so it must stay as it is.
void OutputFolder::check_unrecorded(const std::vector<std::string>& names) const {
  const auto contents = [](const Path& path) { return std::string(as_text(map_file(path))); };
  const bool in_place = staging_.parent_path() == destination_;
  std::vector<std::string> at_risk;
  for (const std::string& name : names) {
    const Path fresh = staging_ / name;
    const bool is_text =
        name.ends_with(".cpp") || name.ends_with(".hpp") || name.ends_with(".txt") || name.ends_with(".toml");
    if (in_place || (is_text && !(fs::exists(fresh) && contents(fresh) == contents(destination_ / name)))) {
      at_risk.push_back(name);
    }
  }
  if (at_risk.empty()) return;
  fail(
      "the folder {} is not replaced, since it has no checksums to show that {} was not edited; choose another folder, "
      "or move or delete this one",
      in_quotes(shown_), quoted_list(at_risk));
}

std::optional<std::string> OutputFolder::commit() {
  try {
    record_checksums(staging_);
    const std::vector<std::string> unrecorded = check_replaceable();
    check_unrecorded(unrecorded);
    checkpoint();
    std::optional<std::string> aside;
    if (staging_.parent_path() == destination_) {
      move_files(staging_, destination_);
    } else if (fs::exists(destination_)) {
      std::error_code ignored;
      fs::permissions(staging_, fs::status(destination_).permissions(), ignored);
      if (unrecorded.empty()) {
        swap_folders(staging_, destination_);
      } else {
        aside = unused_name(destination_.text() + ".earlier");
        replace_folder(staging_, destination_, *aside);
      }
    } else {
      fs::create_directories(destination_.parent_path());
      fs::rename(staging_, destination_);
    }
    std::error_code ignored;
    fs::remove_all(std::exchange(staging_, {}), ignored);
    return aside;
  } catch (const fs::filesystem_error& error) {
    fail_to_write(shown_, error);
  }
}

}  // namespace onnxfit
