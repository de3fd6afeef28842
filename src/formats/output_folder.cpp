#include "formats/output_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "base/fail.hpp"
#include "base/progress.hpp"
#include "base/text.hpp"
#include "formats/files.hpp"

namespace onnxfit {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Names = std::set<std::string>;

constexpr std::string_view staging_prefix = ".onnxfit-staging-";

/// Sorted, and without what a file manager or an unfinished run leaves behind.
Names entries_of(const fs::path& folder) {
  Names names;
  for (const auto& entry : fs::directory_iterator(folder)) {
    std::string name = entry.path().filename().string();
    if (name != ".DS_Store" && !name.starts_with(staging_prefix)) names.insert(std::move(name));
  }
  return names;
}

bool is_real_folder(const fs::path& path) { return fs::is_directory(fs::symlink_status(path)); }

/// Adds what `named` lacks below `root / prefix`. A subfolder is entered only if something in it is named.
void add_unnamed(const fs::path& root, const std::string& prefix, const Names& named, std::vector<std::string>& found) {
  for (const std::string& entry : entries_of(root / prefix)) {
    const std::string name = prefix + entry;
    if (!is_real_folder(root / name)) {
      if (!named.contains(name)) found.push_back(name);
    } else if (const auto next = named.lower_bound(name + '/'); next != named.end() && next->starts_with(name + '/')) {
      add_unnamed(root, name + '/', named, found);
    } else {
      found.push_back(name + '/');
    }
  }
}

/// Null unless the folder has a plan of ours.
Json plan_in(const fs::path& folder) {
  if (!fs::is_regular_file(folder / "plan.json")) return nullptr;
  const auto shallow = [](int depth, Json::parse_event_t, Json&) { return depth < 16; };
  Json plan = Json::parse(as_text(map_file(folder / "plan.json")), shallow, false);
  const bool ours = plan.is_object() && plan.contains("format") && plan.contains("stages") && plan["stages"].is_array();
  return ours ? std::move(plan) : Json(nullptr);
}

Names files_named_by(const Json& plan) {
  Names names{"plan.json", "report.html"};
  const auto add = [&](const Json& name) {
    if (name.is_string()) names.insert({name.get<std::string>(), name.get<std::string>() + ".data"});
  };
  add(plan.value("model", Json()));
  for (const Json& stage : plan["stages"]) {
    if (stage.is_object()) add(stage.value("file", Json()));
  }
  for (const Json& name : plan.value("files", Json())) add(name);
  return names;
}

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

/// Afterwards `staging` holds the earlier result.
void swap_folders(const fs::path& staging, const fs::path& destination) {
#ifdef RENAME_EXCHANGE
  if (renameat2(AT_FDCWD, staging.c_str(), AT_FDCWD, destination.c_str(), RENAME_EXCHANGE) == 0) return;
#elif defined(RENAME_SWAP)
  if (renamex_np(staging.c_str(), destination.c_str(), RENAME_SWAP) == 0) return;
#endif
  const fs::path aside = fmt::format("{}.earlier-{}", destination.string(), getpid());
  fs::rename(destination, aside);
  try {
    fs::rename(staging, destination);
  } catch (const fs::filesystem_error&) {
    fs::rename(aside, destination);
    throw;
  }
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

OutputFolder::OutputFolder(std::string path, std::vector<std::string> inputs)
    : shown_(std::move(path)), inputs_(std::move(inputs)) {
  if (shown_.empty()) fail("the output folder's name is empty");
  try {
    fs::path destination = fs::weakly_canonical(fs::absolute(shown_));
    if (!destination.has_filename()) destination = destination.parent_path();
    destination_ = destination;
    check_replaceable();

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

void OutputFolder::check_replaceable() const {
  if (!fs::exists(destination_)) return;
  if (!fs::is_directory(destination_)) fail("{} exists and is not a folder", in_quotes(shown_));
  for (const std::string& input : inputs_) {
    if (input.empty()) continue;
    const fs::path own_folder = fs::weakly_canonical(fs::absolute(input).parent_path());
    const auto is_inside = [&](const fs::path& path) { return (path.string() + '/').starts_with(destination_ + '/'); };
    if (is_inside(own_folder) || is_inside(fs::weakly_canonical(fs::absolute(input)))) {
      fail("the folder {} holds the input {}, so it is not replaced; choose another", in_quotes(shown_),
           in_quotes(input));
    }
  }
  const Json plan = plan_in(destination_);
  const Names ours = plan.is_null() ? Names() : files_named_by(plan);
  std::vector<std::string> foreign;
  add_unnamed(destination_, "", ours, foreign);
  if (!foreign.empty()) {
    fail("the folder {} is not empty and not just an earlier result: it holds {}; choose another, or empty it",
         in_quotes(shown_), quoted_list(foreign));
  }
}

void OutputFolder::commit() {
  try {
    check_replaceable();
    checkpoint();
    const fs::path destination = destination_;
    if (fs::path(staging_).parent_path() == destination) {
      move_files(staging_, destination);
    } else if (fs::exists(destination)) {
      std::error_code ignored;
      fs::permissions(staging_, fs::status(destination).permissions(), ignored);
      swap_folders(staging_, destination);
    } else {
      fs::create_directories(destination.parent_path());
      fs::rename(staging_, destination);
    }
    std::error_code ignored;
    fs::remove_all(std::exchange(staging_, {}), ignored);
  } catch (const fs::filesystem_error& error) {
    fail_to_write(shown_, error);
  }
}

}  // namespace onnxfit
