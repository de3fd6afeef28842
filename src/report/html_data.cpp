// Every fit writes this, so it is appended straight to a string: rows without keys, and each text once.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "base/progress.hpp"
#include "base/text.hpp"
#include "onnxfit/version.hpp"
#include "ops/traits.hpp"
#include "report/html.hpp"
#include "report/json.hpp"
#include "rules/rules.hpp"

namespace onnxfit {
namespace {

constexpr int64_t absent = -1;
constexpr size_t most_elements_shown = 8;
constexpr size_t longest_attribute = 200;
constexpr std::string_view escaped_bracket = "\\u003c";

class JsonWriter {
 public:
  void number(int64_t value) {
    const fmt::format_int digits(value);
    text_.append(digits.data(), digits.size()) += ',';
  }

  void string(std::string_view value) {
    text_ += '"';
    if (std::ranges::all_of(value, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '<'; })) {
      text_ += value;
    } else {
      for (const char c : printable(value)) {
        if (c == '"' || c == '\\') text_ += '\\';
        append_escaped(c);
      }
    }
    text_ += "\",";
  }

  void embed(std::string_view json) {
    for (const char c : json) append_escaped(c);
    text_ += ',';
  }

  JsonWriter& key(std::string_view name) {
    string(name);
    text_.back() = ':';
    return *this;
  }

  void open(char bracket) { text_ += bracket; }

  void close(char bracket) {
    if (text_.back() == ',') text_.pop_back();
    (text_ += bracket) += ',';
  }

  template <typename Items, typename Write>
  void list(const Items& items, Write write) {
    open('[');
    for (const auto& item : items) write(item);
    close(']');
  }

  std::string finish() && {
    text_.pop_back();
    return std::move(text_);
  }

 private:
  void append_escaped(char c) { text_ += c == '<' ? escaped_bracket : std::string_view(&c, 1); }

  std::string text_;
};

/// Numbers things in the order of their first mention.
template <typename Item>
class Numbering {
 public:
  int64_t operator()(const Item& item) {
    const auto [entry, is_new] = numbers_.try_emplace(item, items_.size());
    if (is_new) items_.push_back(&entry->first);
    return entry->second;
  }

  [[nodiscard]] const std::vector<const Item*>& items() const { return items_; }

 private:
  std::unordered_map<Item, int64_t> numbers_;
  std::vector<const Item*> items_;
};

/// A tree ensemble's attributes are as large as weights.
std::string brief_text(const AttributeValue& value) {
  const auto length = [](const auto& content) -> size_t {
    if constexpr (requires { content.capacity(); }) return content.size();
    return 0;
  };
  const size_t size = std::visit(length, value);
  if (std::holds_alternative<std::string>(value)) {
    return size > longest_attribute ? count_of(size, "byte") : attribute_text(value);
  }
  return size > 2 * most_elements_shown ? count_of(size, "value") : attribute_text(value);
}

std::string elements_text(const Tensor& tensor) {
  if (!is_arithmetic(tensor.dtype()) || std::cmp_greater(tensor.size(), most_elements_shown)) return "";
  if (!is_float(tensor.dtype())) return fmt::format("{}", fmt::join(tensor.ints(), ", "));
  // Bounds and scales explain a verdict, and weights do not.
  return tensor.size() <= 4 ? fmt::format("{:g}", fmt::join(tensor.doubles(), ", ")) : "";
}

class PageWriter {
 public:
  std::string write(const Report& report) && {
    out_.open('{');
    out_.key("report").embed(printable_report_json(report));
    write_wording(report);
    write_rules(report);
    // For each node of each blocker, which the report has by name only.
    out_.key("blockerOrigins").list(report.blockers(), [&](const Blocker* blocker) {
      out_.list(blocker->nodes, [&](const Blocker::Instance& node) { write_origins(node.origins); });
    });
    out_.close('}');
    return std::move(out_).finish();
  }

  std::string write(const Model& model, const Partition& partition) && {
    out_.open('{');
    if (model.source_nodes && partition.stages.empty()) {
      out_.key("sources").list(*model.source_nodes, [&](const SourceNode& node) { out_.string(node.display_name()); });
    }
    write_graph(*model.graph, partition);
    out_.key("texts").list(texts_.items(), [&](const std::string* item) { out_.string(*item); });
    out_.close('}');
    return std::move(out_).finish();
  }

 private:
  /// For what repeats. Names are written in place.
  void text(const std::string& value) { out_.number(texts_(value)); }

  void write_origins(const std::vector<uint32_t>& origins) {
    out_.list(origins, [&](uint32_t origin) { out_.number(origin); });
  }

  /// What the text report says and the JSON report leaves out.
  void write_wording(const Report& report) {
    using enum Report::Command;
    out_.key("version").string(version());
    out_.key("command").string(report.command == check ? "check" : report.command == fit ? "fit" : "cut");
    out_.key("targetLabel").string(report.target.label);
    out_.key("standing")
        .string(report.target.standing == Standing::unstated ? "" : standing_text(report.target.standing));
    out_.key("latency").string(report.latency ? report.latency->text() : "");
    out_.key("tableTitles").open('{');
    for (const ReportTable& table : report.tables) out_.key(table.key).string(table.title);
    out_.close('}');
  }

  void write_rules(const Report& report) {
    out_.key("rules").open('{');
    for (const Rule& rule : all_rules()) {
      if (!report.applied_rules.contains(std::string(rule.name))) continue;
      out_.key(rule.name).open('{');
      out_.key("accuracy").string(accuracy_name(rule.accuracy));
      out_.key("identity").string(rule.identity);
      out_.close('}');
    }
    out_.close('}');
  }

  void write_graph(const Graph& graph, const Partition& partition) {
    std::unordered_map<const Node*, int64_t> stage_of;
    for (size_t i = 0; i < partition.stages.size(); ++i) {
      for (const Node* node : partition.stages[i].nodes) stage_of.try_emplace(node, i);
    }
    Numbering<const Value*> tensors;
    const auto write_tensors = [&](const std::vector<Value*>& values) {
      out_.list(values, [&](const Value* value) { out_.number(value ? tensors(value) : absent); });
    };
    std::unordered_map<const Node*, int64_t> owners = {{nullptr, absent}};
    int64_t position = 0;

    out_.key("nodes").list(graph.all_nodes(), [&](const Node* node) {
      checkpoint();
      const auto stage = stage_of.find(node);
      if (!node->bodies().empty()) owners.emplace(node, position);
      ++position;
      out_.open('[');
      text(node->op.name());
      out_.string(node->name);
      out_.number(owners.at(node->graph().owner()));
      out_.number(stage == stage_of.end() ? absent : stage->second);
      // A quantizer of weights stays in the model, though its result is known.
      out_.number(node->output() && node->output()->known && !has(node, Trait::quantize | Trait::dequantize) ? 1 : 0);
      write_tensors(node->inputs());
      write_tensors(node->outputs());
      write_tensors(node->bodies().empty() ? std::vector<Value*>() : node->captures());
      write_origins(node->origin.nodes);
      out_.list(node->origin.rules, [&](std::string_view rule) { text(std::string(rule)); });
      out_.list(node->attributes, [&](const Attribute& item) { text(item.name + " = " + brief_text(item.value)); });
      out_.close(']');
    });
    out_.key("inputs");
    write_tensors(graph.inputs());
    out_.key("outputs");
    write_tensors(graph.outputs());
    out_.key("tensors").list(tensors.items(), [&](const Value* const* value) { write_tensor(**value); });
  }

  /// Only a constant has a third member.
  void write_tensor(const Value& value) {
    out_.open('[');
    out_.string(value.name);
    text(value.type.shape || !value.type.opaque.empty() ? value.type.text() : "");
    if (const Tensor* elements = value.constant()) text(elements_text(*elements));
    out_.close(']');
  }

  JsonWriter out_;
  Numbering<std::string> texts_;
};

}  // namespace

std::string page_graph(const Model& model, const Partition& partition) { return PageWriter().write(model, partition); }

std::string page_data(const Report& report) { return PageWriter().write(report); }

}  // namespace onnxfit
