#include "report/html.hpp"

#include <map>

#include "base/embedded.hpp"
#include "report/redact.hpp"

namespace onnxfit {

std::string report_html(Report report, std::string_view before, std::string_view after) {
  redact(report);
  const std::string data = page_data(report);
  const std::map<std::string_view, std::string_view> parts = {
      {"@STYLE@", embedded_text("generated/report/page.css")},
      {"@SCRIPT@", embedded_text("generated/report/page.js")},
      {"@LICENCE@", embedded_text("generated/report/package/LICENSE")},
      {"@DATA@", data},
      {"@BEFORE@", before},
      {"@AFTER@", after}};

  // Only the template is searched, since a model's names may hold anything.
  std::string_view rest = embedded_text("src/report/assets/page.html");
  std::string html;
  size_t size = rest.size();
  for (const auto& [mark, part] : parts) size += part.size();
  html.reserve(size);
  for (size_t start = rest.find('@'); start != std::string_view::npos; start = rest.find('@')) {
    const size_t end = rest.find('@', start + 1) + 1;
    html.append(rest.substr(0, start)).append(parts.at(rest.substr(start, end - start)));
    rest.remove_prefix(end);
  }
  html += rest;
  return html;
}

}  // namespace onnxfit
