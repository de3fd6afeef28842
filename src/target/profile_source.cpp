#include "target/profile_source.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "base/embedded.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "target/profile.hpp"
#include "target/profile_field.hpp"

namespace onnxfit {
namespace {

constexpr std::string_view builtin_folder = "targets/";
constexpr std::string_view extension = ".toml";

bool is_file(const Path& path) { return path_exists(path) && !is_folder(path); }

bool is_pipe(const Path& path) { return path_exists(path) && fs::is_other(path); }

std::string stem_of(std::string_view path) {
  path.remove_prefix(path.find_last_of(path_separators) + 1);
  if (path.ends_with(extension) && path != extension) path.remove_suffix(extension.size());
  return std::string(path);
}

std::string read_profile_text(const std::string& path) {
  constexpr size_t most_bytes = size_t{4} << 20U;
  std::string text = read_text(path, most_bytes + 1, "the profile");
  if (text.size() > most_bytes) fail("{} is over 4 MB, which is too large for a profile", in_quotes(path));
  return text;
}

}  // namespace

Strings builtin_profile_names() {
  Strings names;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path.starts_with(builtin_folder)) names.push_back(stem_of(file.path));
  }
  std::ranges::sort(names);
  return names;
}

ProfileSource find_profile(const std::string& spec, const ProfileSource* extended_by) {
  const std::string folder =
      extended_by ? extended_by->path.substr(0, extended_by->path.find_last_of(path_separators) + 1) : "";
  const auto path_of = [&](const std::string& name) { return Path(name).has_root_path() ? name : folder + name; };

  const size_t at = spec.rfind('@');
  const bool versioned = at != std::string::npos && spec.find_first_of(path_separators, at) == std::string::npos &&
                         !spec.ends_with(extension) && !is_file(path_of(spec));
  const std::string name = versioned ? spec.substr(0, at) : spec;
  const std::string version = versioned ? spec.substr(at + 1) : "";
  if (versioned && version.empty()) fail("{} lacks a version after the '@'", in_quotes(spec));

  const Strings builtins = builtin_profile_names();
  if (std::ranges::binary_search(builtins, name)) {
    const std::string path = fmt::format("{}{}{}", builtin_folder, name, extension);
    return {path, name, std::string(embedded_text(path)), version, true};
  }
  const std::string path = path_of(name);
  if (name.ends_with(extension) || name.find_first_of(path_separators) != std::string::npos ||
      (!name.empty() && is_file(path))) {
    return {path, stem_of(path), read_profile_text(path), version, false};
  }
  Strings variants;
  for (const std::string& builtin : builtins) {
    if (!name.empty() && builtin.starts_with(lower_case(name))) variants.push_back(builtin);
  }
  std::string hint =
      variants.empty() ? did_you_mean(name, builtins) : "; did you mean '" + join(variants, "' or '") + "'?";
  if (hint.empty()) hint = "; name a .toml file or one of " + join(builtins, ", ");
  fail("unknown target {}{}", in_quotes(name), hint);
}

std::vector<ProfileSource> profile_chain(const std::string& spec) {
  if (spec.empty() || spec == "onnx" || is_pipe(spec)) return {};
  std::vector<ProfileSource> chain = {find_profile(spec, nullptr)};
  // Loading the profile reports a circle.
  while (!chain.back().builtin && std::ssize(chain) <= limits::nesting) {
    const Field file(chain.back());
    const std::optional<Field> extends = file.find("extends");
    if (!extends) break;
    const std::string& parent = extends->raw_text();
    chain.push_back(extends->located([&] { return find_profile(parent, &chain.back()); }));
  }
  return chain;
}

std::string text_without_references(const ProfileSource& source) {
  // An entry lasts until the line on which the next begins.
  std::map<int, bool> kept_from;
  const Field file(source);
  for (const Field& entry : file.entries()) {
    const std::string place = entry.place();
    kept_from[std::stoi(place.substr(place.rfind(':') + 1))] = entry.key() != "extends" && entry.key() != "sources";
  }
  std::istringstream lines(source.text);
  std::string text;
  bool kept = false;
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    if (kept_from.contains(number)) kept = kept_from[number];
    if (kept) text += (line.starts_with("\xEF\xBB\xBF") ? line.substr(3) : line) + '\n';
  }
  return text;
}

}  // namespace onnxfit
