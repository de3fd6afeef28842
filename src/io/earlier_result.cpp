#include "io/earlier_result.hpp"

#include <fmt/format.h>
#define ZLIB_CONST
#include <zlib.h>
#include <nlohmann/json.hpp>

#include <chrono>
#include <cstdlib>

#include "base/progress.hpp"
#include "io/files.hpp"

namespace onnxfit {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::set<std::string>;

constexpr uintmax_t large_file_bytes = uintmax_t{16} << 20U;
constexpr size_t compared_chunk_bytes = size_t{4} << 20U;

uLong extended(uLong crc, std::string_view bytes) {
  return crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string file_checksum(const std::string& path) {
  const Bytes file = map_file(path);
  uLong crc = 0;
  for (size_t start = 0; start < file.size; start += compared_chunk_bytes) {
    checkpoint();
    const std::string_view chunk = as_text(file).substr(start, compared_chunk_bytes);
    crc = extended(crc, chunk);
    part_of(file, chunk).release_pages();
  }
  return fmt::format("{:08x}", crc);
}

/// The moment within the second of `time` that stands for a checksum. Never the second's start, which archives and
/// coarse file systems give every file.
fs::file_time_type time_for(const std::string& checksum, fs::file_time_type time) {
  using Ticks = fs::file_time_type::duration;
  const auto ticks = static_cast<int64_t>(std::strtoull(checksum.c_str(), nullptr, 16) % (Ticks::period::den - 1));
  return std::chrono::floor<std::chrono::seconds>(time) + Ticks(1 + ticks);
}

/// The CRC-32, in eight hexadecimal digits. It guards against accidents, not against forgery.
std::string checksum(std::string_view bytes) { return fmt::format("{:08x}", extended(0, bytes)); }

/// The checksum of a file that was just written. A large one also gets it into its modification time.
/// plan.json cannot hold the time, since the same command must give the same bytes. Any write moves the
/// nanoseconds, and so does a copy that drops them: then the file is read.
std::string record_checksum(const std::string& path) {
  std::string sum = file_checksum(path);
  if (const FileStamp stamp = stamp_of(path); stamp.size >= large_file_bytes) {
    std::error_code ignored;
    fs::last_write_time(Path(path), time_for(sum, stamp.modified - std::chrono::seconds(1)), ignored);
  }
  return sum;
}

/// A large file is not read while its modification time still shows the checksum.
bool has_checksum(const std::string& path, const std::string& expected) {
  const FileStamp stamp = stamp_of(path);
  if (stamp.size >= large_file_bytes && stamp.modified == time_for(expected, stamp.modified)) return true;
  return file_checksum(path) == expected;
}

/// Null unless the folder has a plan of ours.
Json plan_in(const Path& folder) {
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

/// Sorts what is below `root / prefix`. A subfolder is entered only if something in it is named.
void list_files(const Path& root, const std::string& prefix, const Names& named, std::vector<std::string>& ours,
                std::vector<std::string>& foreign) {
  for (const std::string& entry : entries_of(root / prefix)) {
    const std::string name = prefix + entry;
    if (!fs::is_directory(fs::symlink_status(root / name))) {
      (named.contains(name) ? ours : foreign).push_back(name);
    } else if (const auto next = named.lower_bound(name + '/'); next != named.end() && next->starts_with(name + '/')) {
      list_files(root, name + '/', named, ours, foreign);
    } else {
      foreign.push_back(name + '/');
    }
  }
}

/// The plan's own checksum is that of its contents without it.
std::string plan_checksum(Json plan) {
  plan["checksums"].erase("plan.json");
  return checksum(plan.dump());
}

}  // namespace

Names entries_of(const Path& folder) {
  Names names;
  for (const auto& entry : fs::directory_iterator(folder)) {
    std::string name = file_name_of(entry.path());
    if (name != ".DS_Store" && !name.starts_with(staging_prefix)) names.insert(std::move(name));
  }
  return names;
}

EarlierResult inspect_folder(const Path& root) {
  const Json plan = plan_in(root);
  EarlierResult result;
  std::vector<std::string> ours;
  list_files(root, "", plan.is_null() ? Names() : files_named_by(plan), ours, result.foreign);
  if (!plan.contains("checksums") || !plan["checksums"].is_object()) {
    result.unrecorded = std::move(ours);
    return result;
  }
  for (const std::string& name : ours) {
    const Json recorded = plan["checksums"].value(name, Json());
    const bool untouched = recorded.is_string() && fs::is_regular_file(fs::symlink_status(root / name)) &&
                           (name == "plan.json" ? recorded == plan_checksum(plan)
                                                : has_checksum(root / name, recorded.get<std::string>()));
    if (!untouched) result.edited.push_back(name);
  }
  return result;
}

void record_checksums(const Path& root) {
  Json plan = plan_in(root);
  if (plan.is_null()) return;
  Json checksums = Json::object();
  for (const std::string& name : files_named_by(plan)) {
    if (name != "plan.json" && fs::exists(root / name)) checksums[name] = record_checksum(root / name);
  }
  plan["checksums"] = std::move(checksums);
  const std::string own = plan_checksum(plan);
  plan["checksums"]["plan.json"] = own;
  write_file(root / "plan.json", plan.dump(2) + '\n');
}

}  // namespace onnxfit
