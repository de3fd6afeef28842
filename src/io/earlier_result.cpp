#include "io/earlier_result.hpp"

#include <nlohmann/json.hpp>

#include "io/checksums.hpp"
#include "io/files.hpp"

namespace onnxfit {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::set<std::string>;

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
