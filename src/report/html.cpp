#include "report/html.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "report/text.hpp"

namespace onnxfit {
namespace {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      html += c;
    } else {
      html += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return html;
}

}  // namespace

std::string report_html(const Report& report, const Model& /*original*/, const Model& /*fitted*/,
                        const Partition& /*partition*/) {
  return fmt::format("<!doctype html>\n<meta charset=\"utf-8\">\n<title>onnxfit: {}</title>\n<pre>{}</pre>\n",
                     escaped(printable(report.model.path)), escaped(report_text(report, {.verbose = true})));
}

}  // namespace onnxfit
