#include "io/output_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "io/earlier_result.hpp"
#include "io/files.hpp"

namespace onnxfit {
namespace {

namespace fs = std::filesystem;

bool is_mount_point(const fs::path& folder) {
#ifdef STATX_ATTR_MOUNT_ROOT
  struct statx extended{};
  if (statx(AT_FDCWD, folder.c_str(), 0, 0, &extended) == 0 && (extended.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0) {
    return true;
  }
#endif
  struct stat own{};
  struct stat parent{};
  return stat(folder.c_str(), &own) == 0 && stat(folder.parent_path().c_str(), &parent) == 0 &&
         own.st_dev != parent.st_dev;
}

/// Beside the destination if that can be renamed, else inside it.
fs::path staging_parent(const fs::path& destination) {
  fs::path parent = destination.parent_path();
  if (fs::exists(destination)) {
    const bool fixed =
        is_mount_point(destination) || access(parent.c_str(), W_OK) != 0 || fs::equivalent(destination, ".");
    return fixed ? destination : parent;
  }
  while (!fs::exists(parent)) parent = parent.parent_path();
  return parent;
}

/// A descriptor that holds the folder's lock, or -1.
int try_lock(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0) return descriptor;
  close(descriptor);
  return -1;
}

void remove_abandoned(const fs::path& parent, const std::string& prefix) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(parent, ignored)) {
    if (!entry.path().filename().string().starts_with(prefix)) continue;
    if (const int lock = try_lock(entry.path()); lock >= 0) {
      fs::remove_all(entry.path(), ignored);
      close(lock);
    }
  }
}

void replace_folder(const fs::path& staging, const fs::path& destination, const fs::path& aside) {
  fs::rename(destination, aside);
  try {
    fs::rename(staging, destination);
  } catch (const fs::filesystem_error&) {
    fs::rename(aside, destination);
    throw;
  }
}

/// Afterwards `staging` holds the earlier result.
void swap_folders(const fs::path& staging, const fs::path& destination) {
#ifdef RENAME_EXCHANGE
  if (renameat2(AT_FDCWD, staging.c_str(), AT_FDCWD, destination.c_str(), RENAME_EXCHANGE) == 0) return;
#elif defined(RENAME_SWAP)
  if (renamex_np(staging.c_str(), destination.c_str(), RENAME_SWAP) == 0) return;
#endif
  const fs::path aside = fmt::format("{}.earlier-{}", destination.string(), getpid());
  replace_folder(staging, destination, aside);
  fs::rename(aside, staging);
}

/// For a folder that cannot be swapped. The plan comes last, so no plan describes a mixture.
void move_files(const fs::path& staging, const fs::path& destination) {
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
  for (int number = 2; fs::exists(fs::symlink_status(path, ignored)); ++number)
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
    fs::path destination = fs::weakly_canonical(fs::absolute(shown_));
    if (!destination.has_filename()) destination = destination.parent_path();
    destination_ = destination;
    static_cast<void>(check_replaceable());

    const fs::path parent = staging_parent(destination);
    const std::string prefix = fmt::format("{}{:x}-", staging_prefix, std::hash<std::string>()(destination_));
    remove_abandoned(parent, prefix);
    int attempt = 0;
    do {
      staging_ = parent / fmt::format("{}{}-{}", prefix, getpid(), attempt++);
    } while (!fs::create_directory(staging_));
    lock_ = try_lock(staging_);
  } catch (const fs::filesystem_error& error) {
    fail_to_write(shown_, error);
  }
}

OutputFolder::~OutputFolder() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
  if (lock_ >= 0) close(lock_);
}

std::string OutputFolder::file(std::string_view name) const {
  if (name.empty() || name.starts_with('/') || fmt::format("/{}/", name).find("/../") != std::string::npos) {
    fail("{} is not the name of a file in the output folder", in_quotes(name));
  }
  const fs::path path = fs::path(staging_) / name;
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
  for (const std::string& input : inputs_) {
    // A pipe, as in --deny <(grep ...), has no path to resolve.
    if (input.empty() || fs::is_fifo(input)) continue;
    const fs::path own_folder = fs::weakly_canonical(fs::absolute(input).parent_path());
    const auto is_inside = [&](const fs::path& path) { return (path.string() + '/').starts_with(destination_ + '/'); };
    if (is_inside(own_folder) || is_inside(fs::weakly_canonical(fs::absolute(input)))) {
      fail("the folder {} holds the input {}, so it is not replaced; choose another", in_quotes(shown_),
           in_quotes(input));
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
  const auto contents = [](const fs::path& path) { return std::string(as_text(map_file(path))); };
  const bool in_place = fs::path(staging_).parent_path() == destination_;
  std::vector<std::string> at_risk;
  for (const std::string& name : names) {
    const fs::path fresh = fs::path(staging_) / name;
    const bool is_text =
        name.ends_with(".cpp") || name.ends_with(".hpp") || name.ends_with(".txt") || name.ends_with(".toml");
    if (in_place || (is_text && !(fs::exists(fresh) && contents(fresh) == contents(fs::path(destination_) / name)))) {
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
    const fs::path destination = destination_;
    if (fs::path(staging_).parent_path() == destination) {
      move_files(staging_, destination);
    } else if (fs::exists(destination)) {
      std::error_code ignored;
      fs::permissions(staging_, fs::status(destination).permissions(), ignored);
      if (unrecorded.empty()) {
        swap_folders(staging_, destination);
      } else {
        aside = unused_name(destination_ + ".earlier");
        replace_folder(staging_, destination, *aside);
      }
    } else {
      fs::create_directories(destination.parent_path());
      fs::rename(staging_, destination);
    }
    std::error_code ignored;
    fs::remove_all(std::exchange(staging_, {}), ignored);
    return aside;
  } catch (const fs::filesystem_error& error) {
    fail_to_write(shown_, error);
  }
}

}  // namespace onnxfit
