#include "report/redact.hpp"

#include <algorithm>

#include "io/files.hpp"

namespace onnxfit {
namespace {

constexpr size_t none = std::string_view::npos;

/// The length of the directories that `text` starts with, or 0. Node names look like paths too, as in
/// /stem/Conv, so the first directory must exist here.
size_t directories_length(std::string_view text) {
  size_t length = 0;
  for (size_t slash = text.find_first_of(path_separators, 1); slash != none;
       slash = text.find_first_of(path_separators, slash + 1)) {
    const std::string_view step = text.substr(length, slash - length);
    const bool is_word = length > 0 && step.find_first_of(" \t\n'\"") == none;
    if (!is_word && !is_folder(std::string(text.substr(0, slash)))) break;
    length = slash + 1;
  }
  return length;
}

void redact_all(Strings& messages) { std::ranges::transform(messages, messages.begin(), redact_paths); }

void redact(Confirmation& confirmation) {
  confirmation.profile = file_name_of(confirmation.profile);
  for (Confirmation::Finding& finding : confirmation.findings) {
    finding.reproducer = file_name_of(finding.reproducer);
    // What follows is the command's own text, which may echo its arguments or its environment.
    if (finding.outcome != "differs") finding.message = finding.message.substr(0, finding.message.find_first_of(":;"));
    finding.message = redact_paths(finding.message);
  }
}

}  // namespace

std::string redact_paths(std::string_view message) {
  std::string redacted;
  for (size_t at = 0; at < message.size();) {
    const bool starts_word = at == 0 || std::string_view(" \t\n'\"([=:,").find(message[at - 1]) != none;
    const size_t length =
        starts_word && Path(message.substr(at, 3)).has_root_directory() ? directories_length(message.substr(at)) : 0;
    if (length == 0) redacted += message[at];
    at += std::max<size_t>(length, 1);
  }
  return redacted;
}

void redact(Report& report) {
  report.model.path = file_name_of(report.model.path);
  redact_all(report.notes);
  if (report.verification) {
    report.verification->summary = redact_paths(report.verification->summary);
    redact_all(report.verification->notes);
  }
  if (report.confirmation) redact(*report.confirmation);
}

}  // namespace onnxfit
