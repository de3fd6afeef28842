// Writes the table behind ir/schema.hpp, and the names behind ir/op_names.hpp, from libonnx's registry.

#include <fmt/format.h>
#include <fmt/os.h>
#include <fmt/ranges.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace {

using onnx::AttributeProto;
using onnx::OpSchema;

std::string qualified_name(const OpSchema& schema) {
  return schema.domain().empty() ? schema.Name() : schema.domain() + ":" + schema.Name();
}

std::string parameter_row(const OpSchema::FormalParameter& parameter) {
  uint64_t types = 0;
  for (unsigned number = 1; number <= onnx::TensorProto::DataType_MAX; ++number) {
    std::string name = onnx::TensorProto::DataType_Name(number);
    std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
    const auto is_that_tensor = [&](onnx::DataType type) { return *type == "tensor(" + name + ")"; };
    if (std::ranges::any_of(parameter.GetTypes(), is_that_tensor)) types |= uint64_t{1} << number;
  }
  const bool shares_type = parameter.GetIsHomogeneous() && parameter.GetTypeStr().find('(') == std::string::npos;
  const char* arity = "single";
  if (parameter.GetOption() == OpSchema::Optional) arity = "optional";
  if (parameter.GetOption() == OpSchema::Variadic) arity = "variadic";
  return fmt::format("{{{:?}, {:?}, {:#x}, Arity::{}}},\n", parameter.GetName(),
                     shares_type ? parameter.GetTypeStr() : "", types, arity);
}

std::string attribute_row(const OpSchema::Attribute& attribute) {
  static const std::map<int, const char*> kinds = {
      {AttributeProto::INT, "integer"},   {AttributeProto::FLOAT, "real"},   {AttributeProto::STRING, "text"},
      {AttributeProto::INTS, "integers"}, {AttributeProto::FLOATS, "reals"}, {AttributeProto::STRINGS, "texts"},
      {AttributeProto::TENSOR, "tensor"}, {AttributeProto::GRAPH, "graph"}};
  const AttributeProto& fallback = attribute.default_value;
  const auto kind = kinds.find(attribute.type);
  return fmt::format("{{{:?}, Kind::{}, {}, {}, {:a}, {:?}}},\n", attribute.name,
                     kind == kinds.end() ? "other" : kind->second, attribute.required,
                     fallback.has_i() || fallback.has_f() || fallback.has_s(),
                     fallback.has_i() ? static_cast<double>(fallback.i()) : fallback.f(), fallback.s());
}

/// The rows of one array, which schemas refer to by span.
struct Table {
  std::string name;
  std::string rows;
  size_t size = 0;

  std::string append(const std::vector<std::string>& added) {
    for (const std::string& row : added) rows += row;
    size += added.size();
    return fmt::format("{{{} + {}, {}}}", name, size - added.size(), added.size());
  }
};

std::vector<std::string> parameter_rows(const std::vector<OpSchema::FormalParameter>& parameters) {
  std::vector<std::string> rows(parameters.size());
  std::ranges::transform(parameters, rows.begin(), parameter_row);
  return rows;
}

void write_tables(const char* path, const char* names_path) {
  std::vector<OpSchema> schemas = onnx::OpSchemaRegistry::get_all_schemas_with_history();
  std::ranges::sort(schemas, {}, [](const OpSchema& s) { return std::pair(qualified_name(s), s.since_version()); });

  Table parameters{.name = "parameters"};
  Table attributes{.name = "attributes"};
  std::string schema_rows;
  std::set<std::string> names;
  for (const OpSchema& schema : schemas) {
    names.insert(qualified_name(schema));
    std::vector<std::string> attribute_rows;
    for (const auto& [name, attribute] : schema.attributes()) attribute_rows.push_back(attribute_row(attribute));
    std::ranges::sort(attribute_rows);
    const std::string inputs = parameters.append(parameter_rows(schema.inputs()));
    const std::string outputs = parameters.append(parameter_rows(schema.outputs()));
    schema_rows += fmt::format("{{{:?}, {}, {}, {}, {}, {}, {}}},\n", qualified_name(schema), schema.since_version(),
                               schema.deprecated(), schema.HasFunction() || schema.HasContextDependentFunction(),
                               inputs, outputs, attributes.append(attribute_rows));
  }

  fmt::output_file(names_path)
      .print(
          "#pragma once\n"
          "namespace onnxfit {{\n"
          "inline constexpr std::array<std::string_view, {}> standard_op_names = {{\n{:?}}};\n"
          "}}\n",
          names.size(), fmt::join(names, ",\n"));
  fmt::output_file(path).print(
      "#include \"ir/schema.hpp\"\n"
      "namespace onnxfit {{\n"
      "using Arity = Schema::Parameter::Arity;\n"
      "using Kind = Schema::AttributeSpec::Kind;\n"
      "constexpr Schema::Parameter parameters[] = {{\n{}}};\n"
      "constexpr Schema::AttributeSpec attributes[] = {{\n{}}};\n"
      "constexpr Schema schemas[] = {{\n{}}};\n"
      "std::span<const Schema> all_schemas() {{ return schemas; }}\n"
      "int newest_opset() {{ return {}; }}\n"
      "}}\n",
      parameters.rows, attributes.rows, schema_rows,
      onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a failure stops the build.
  if (argc != 3) return 2;
  write_tables(argv[1], argv[2]);
  return 0;
}
