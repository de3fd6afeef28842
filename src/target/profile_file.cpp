#include "target/profile_source.hpp"

#include <algorithm>
#include <limits>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"
#include "ir/schema.hpp"
#include "ops/linear_layer.hpp"
#include "ops/patterns/patterns.hpp"
#include "target/names.hpp"
#include "target/profile_field.hpp"

namespace onnxfit {
namespace {

using language::Expression;
using language::Sort;

constexpr std::string_view rule_keys =
    "min_opset max_opset dtypes static_shapes dynamic_batch empty_tensors bodies max_rank max_dimension require "
    "differs cost any_rank_when";
/// What a version may change.
constexpr std::string_view layer_keys =
    "standing sources caveats backend host_fallback folds_constants quantizes unlisted allow deny parameters limits "
    "ops fusions patterns precision strongly_typed exp_wraps "
    "partition costs compile_command runtime quantization";

void read_limits(const Field& table, Limits& into) {
  if (const auto field = table.find("min_opset")) into.min_opset = field->integer(1);
  if (const auto field = table.find("max_opset")) into.max_opset = field->integer(oldest_opset);
  if (const auto field = table.find("dtypes")) into.dtypes = field->dtypes();
  if (const auto field = table.find("static_shapes")) into.static_shapes = field->boolean();
  if (const auto field = table.find("dynamic_batch")) into.dynamic_batch = field->boolean();
  if (const auto field = table.find("empty_tensors")) into.empty_tensors = field->boolean();
  if (const auto field = table.find("bodies")) into.bodies = field->boolean();
  if (const auto field = table.find("max_rank")) into.max_rank = field->integer(1, limits::rank);
  if (const auto field = table.find("max_dimension")) {
    into.max_dimension = field->integer(1, std::numeric_limits<int64_t>::max());
  }
}

Formula read_condition(const Field& field, const std::string& op) {
  return {field.raw_text(), field.place(), op, {Sort::Base::truth}};
}

Requirement read_requirement(const Field& item, const std::string& op) {
  if (item.kind() == Field::Kind::text) return {.that = read_condition(item, op), .why = "it needs " + item.text()};
  item.allow_keys("when that why");
  Requirement requirement{.that = read_condition(item.get("that"), op), .why = "it needs " + item.get("that").text()};
  if (const auto when = item.find("when")) {
    requirement.when = read_condition(*when, op);
    requirement.why += " when " + when->text();
  }
  if (const auto why = item.find("why")) requirement.why = why->text();
  return requirement;
}

Requirement read_difference(const Field& item, const std::string& op) {
  item.allow_keys("when why");
  Requirement requirement{.why = item.get("why").text(), .cause = Legality::Cause::differs};
  if (const auto when = item.find("when")) requirement.when = read_condition(*when, op);
  return requirement;
}

void read_rules(const Field& table, const std::string& op, OpRules& into) {
  read_limits(table, into.limits);
  if (const auto list = table.find("require")) {
    for (const Field& item : list->items()) into.requirements.push_back(read_requirement(item, op));
  }
  if (const auto list = table.find("differs")) {
    for (const Field& item : list->items()) into.requirements.push_back(read_difference(item, op));
  }
  if (const auto when = table.find("any_rank_when")) into.any_rank_when = read_condition(*when, op);
  if (const auto cost = table.find("cost")) {
    const std::string source =
        cost->kind() == Field::Kind::text ? cost->raw_text() : fmt::format("{}", cost->positive());
    into.cost.emplace(source, cost->place(), op, Sort{Sort::Base::number});
  }
}

/// A table of [ops], whose key names one operator or several.
void read_operators(const Field& table, NodeRules& rules) {
  table.allow_keys(fmt::format("{} inherit raises_opset", rule_keys));
  const Strings names = split_text(table.key(), " ,");
  if (names.empty()) table.refuse("a table of [ops] needs an operator's name");
  const auto inherit = table.find("inherit");
  for (const std::string& name : names) {
    const std::string op = table.located([&] { return resolve_op(name); });
    NodeRules::Entry& entry = rules.ops[op];
    if (inherit && !inherit->boolean()) entry = {};
    entry.refusal.clear();
    read_rules(table, op, entry);
    if (const auto field = table.find("raises_opset")) entry.raises_opset = field->boolean();
  }
}

Expression read_parameter(const Field& field) {
  using Kind = Expression::Kind;
  if (field.kind() == Field::Kind::boolean) return {.kind = Kind::truth, .number = field.boolean() ? 1.0 : 0.0};
  if (field.kind() == Field::Kind::number) return {.kind = Kind::number, .number = field.number()};
  if (field.kind() == Field::Kind::text) return {.kind = Kind::text, .text = field.raw_text()};
  if (field.kind() != Field::Kind::list) field.must_be("a number, a string, true, false or a list");
  Expression list{.kind = Kind::list};
  for (const Field& item : field.items()) list.operands.push_back(read_parameter(item));
  return list;
}

std::vector<const Fusion*> read_fusions(const Field& list) {
  Strings names;
  for (const Fusion& fusion : known_fusions()) names.emplace_back(fusion.name);
  std::vector<const Fusion*> fusions;
  for (const Field& item : list.items()) fusions.push_back(&known_fusions()[item.choice(names)]);
  return fusions;
}

Strings read_patterns(const Field& list) {
  const Strings names(pattern_names.begin(), pattern_names.end());
  Strings patterns;
  for (const Field& item : list.items()) patterns.push_back(names[item.choice(names)]);
  return patterns;
}

void read_node_rules(const Field& layer, NodeRules& rules) {
  if (const auto list = layer.find("fusions")) rules.fusions = read_fusions(*list);
  if (const auto list = layer.find("patterns")) rules.patterns = read_patterns(*list);
  if (const auto field = layer.find("unlisted")) {
    rules.unlisted_refusal = field->choice({"deny", "allow"}) == 0 ? not_listed : "";
  }
  if (const auto table = layer.find("parameters")) {
    for (const Field& entry : table->entries()) rules.parameters[std::string(entry.key())] = read_parameter(entry);
  }
  if (const auto table = layer.find("limits")) {
    table->allow_keys(rule_keys);
    read_rules(*table, "", rules.shared);
  }
  if (const auto list = layer.find("allow")) {
    for (const std::string& op : list->ops()) rules.ops[op].refusal.clear();
  }
  if (const auto tables = layer.find("ops")) {
    for (const Field& table : tables->entries()) read_operators(table, rules);
  }
  if (const auto list = layer.find("deny")) {
    for (const std::string& op : list->ops()) rules.ops[op].refusal = not_listed;
  }
}

void read_partition(const Field& table, PartitionRules& into) {
  table.allow_keys(
      "max_device_stages stop_ops lone_ops trivial_ops keep_qdq_groups boundary_dtypes denied_input_ranks "
      "constant_outputs quantized_edges quantized_input_rank boundary_layout");
  if (const auto field = table.find("max_device_stages")) into.max_device_stages = field->integer(1);
  if (const auto field = table.find("stop_ops")) into.stop_ops = field->ops();
  if (const auto field = table.find("lone_ops")) into.single_ops = field->ops();
  if (const auto field = table.find("trivial_ops")) into.trivial_ops = field->ops();
  if (const auto field = table.find("keep_qdq_groups")) into.keep_qdq_groups = field->boolean();
  if (const auto field = table.find("boundary_dtypes")) into.boundary_dtypes = field->dtypes();
  if (const auto field = table.find("denied_input_ranks")) {
    into.denied_input_ranks.clear();
    for (const Field& rank : field->items())
      into.denied_input_ranks.push_back(static_cast<int>(rank.integer(0, limits::rank)));
  }
  if (const auto field = table.find("constant_outputs")) into.constant_outputs = field->boolean();
  if (const auto field = table.find("quantized_edges")) into.quantized_edges = field->boolean();
  if (const auto field = table.find("quantized_input_rank"))
    into.quantized_input_rank = static_cast<int>(field->integer(0, limits::rank));
  if (const auto field = table.find("boundary_layout")) {
    const Strings layouts = {"nchw", "nhwc"};
    into.boundary_layout = layouts[field->choice(layouts)];
  }
}

Costs read_costs(const Field& table) {
  table.allow_keys(
      "device_multiply_adds_per_second host_multiply_adds_per_second transfer_bytes_per_second seconds_per_stage");
  return {table.get("device_multiply_adds_per_second").positive(),
          table.get("host_multiply_adds_per_second").positive(), table.get("transfer_bytes_per_second").positive(),
          table.get("seconds_per_stage").positive()};
}

CompileCommand read_command(const Field& table) {
  table.allow_keys("words start_nodes_flag end_nodes_flag");
  CompileCommand command{.words = table.get("words").texts()};
  if (command.words.empty()) table.get("words").must_be("a program and its arguments");
  if (const auto field = table.find("start_nodes_flag")) command.start_nodes_flag = field->text();
  if (const auto field = table.find("end_nodes_flag")) command.end_nodes_flag = field->text();
  return command;
}

void read_runtime(const Field& table, DeviceRuntime& into) {
  table.allow_keys("provider options emulator_options runner tolerance quantized_tolerance");
  const auto word = [](const Field& field, const std::string& text) {
    return field.located([&] { return plain_word(text); });
  };
  const auto read_options = [&](std::string_view key, ProviderOptions& options) {
    const auto found = table.find(key);
    for (const Field& entry : found ? found->entries() : std::vector<Field>()) {
      options[word(entry, std::string(entry.key()))] = word(entry, entry.raw_text());
    }
  };
  if (const auto field = table.find("provider")) into.provider = word(*field, field->raw_text());
  if (const auto field = table.find("runner")) into.runner = word(*field, field->raw_text());
  read_options("options", into.options);
  read_options("emulator_options", into.emulator_options);
  if (const auto field = table.find("tolerance")) into.tolerance = field->positive();
  if (const auto field = table.find("quantized_tolerance")) into.quantized_tolerance = field->positive();
}

void append(Strings& list, const Strings& more) { list.insert(list.end(), more.begin(), more.end()); }

/// Lays a file, or one of its versions, over what has been read so far.
void read_layer(const Field& layer, ProfileDraft& draft) {
  Profile& profile = draft.profile;
  if (const auto field = layer.find("standing")) {
    profile.standing = static_cast<Standing>(field->choice({"tested", "source", "documents", "inferred"}));
  }
  if (const auto field = layer.find("sources")) append(profile.sources, field->texts());
  if (const auto field = layer.find("caveats")) append(profile.caveats, field->texts());
  if (const auto field = layer.find("backend")) profile.backend = field->text();
  if (const auto field = layer.find("host_fallback")) profile.host_fallback = field->boolean();
  if (const auto field = layer.find("folds_constants")) profile.folds_constants = field->boolean();
  if (const auto field = layer.find("quantizes")) profile.quantizes = field->boolean();
  if (const auto field = layer.find("strongly_typed")) profile.strongly_typed = field->boolean();
  if (const auto field = layer.find("exp_wraps")) profile.exp_wraps = field->boolean();
  if (const auto field = layer.find("precision")) {
    profile.precision = static_cast<Precision>(field->choice({"float32", "float16"}));
  }
  if (const auto table = layer.find("partition")) read_partition(*table, profile.partition);
  if (const auto table = layer.find("quantization")) read_quantization(*table, profile.quantization);
  if (const auto table = layer.find("costs")) profile.costs = read_costs(*table);
  if (const auto table = layer.find("compile_command")) profile.compile_command = read_command(*table);
  if (const auto table = layer.find("runtime")) read_runtime(*table, profile.runtime);
  read_node_rules(layer, draft.rules);
}

void read_versions(const Field& file, const ProfileSource& source, ProfileDraft& draft) {
  const auto tables = file.find("versions");
  const std::vector<Field> layers = tables ? tables->entries() : std::vector<Field>{};
  constexpr size_t most_versions = 64;
  if (layers.size() > most_versions)
    tables->refuse(fmt::format("a profile may have {} versions at most", most_versions));
  Strings versions;
  for (const Field& layer : layers) {
    layer.allow_keys(layer_keys);
    versions.push_back(printable(layer.key()));
  }
  std::string version;
  if (const auto fallback = file.find("default_version")) {
    if (versions.empty()) fallback->refuse("'default_version' needs a table [versions.\"NAME\"]");
    version = versions[fallback->choice(versions)];
  } else if (tables) {
    tables->refuse("a profile with versions needs a 'default_version'");
  }
  if (!source.version.empty()) version = source.version;
  if (!version.empty() && std::ranges::find(versions, version) == versions.end()) {
    fail("{} has no version {}{}", in_quotes(draft.profile.name), in_quotes(version),
         versions.empty() ? "" : "; it has " + join(versions, ", "));
  }
  for (const Field& layer : layers) {
    if (layer.key() == version) read_layer(layer, draft);
  }
  draft.profile.version = version;
  draft.profile.versions = versions;
}

void check_format(const Field& file) {
  const auto format = file.find("format");
  if (!format) file.refuse("a profile starts with the line: format = 1");
  if (const double number = format->number(); number != 1) {
    format->refuse(fmt::format("this is a profile of format {}, and this onnxfit reads format 1", number));
  }
  file.allow_keys(fmt::format("format name description extends default_version versions {}", layer_keys));
}

/// `chain` holds the files that extend this one.
void read_file(const ProfileSource& source, Strings chain, ProfileDraft& draft) {
  const Field file(source);
  check_format(file);

  if (const auto extends = file.find("extends")) {
    const std::string& spec = extends->raw_text();
    const ProfileSource parent = extends->located([&] { return find_profile(spec, &source); });
    chain.push_back(source.path);
    if (std::ranges::find(chain, parent.path) != chain.end() || std::ssize(chain) > limits::nesting) {
      extends->refuse(fmt::format("the profiles extend each other in a circle, or more than {} deep", limits::nesting));
    }
    read_file(parent, chain, draft);
  } else {
    draft.rules.unlisted_refusal = not_listed;
  }

  const auto name = file.find("name");
  const auto description = file.find("description");
  if (name && name->text().empty()) name->must_be("a name");
  draft.profile.name = name ? name->text() : printable(source.stem);
  draft.profile.description = description ? description->text() : "";
  draft.profile.standing = Standing::unstated;
  read_layer(file, draft);
  read_versions(file, source, draft);
}

}  // namespace

ProfileDraft read_profile(const std::string& spec, const std::string& text) {
  ProfileDraft draft;
  if (spec.empty() || spec == draft.profile.name) {
    draft.profile.description = "All of ONNX, and any custom operator";
    draft.profile.quantization = {.precisions = {Precision::int8, Precision::int16}, .per_channel = linear_layer_ops()};
    return draft;
  }
  ProfileSource source =
      text.empty() ? find_profile(spec, nullptr) : ProfileSource{spec, spec.substr(0, spec.rfind('.')), text};
  read_file(source, {}, draft);
  if (source.builtin) return draft;

  draft.rules.validate();
  for (const std::string& version : draft.profile.versions) {
    source.version = version;
    ProfileDraft other;
    read_file(source, {}, other);
    other.rules.validate();
  }
  return draft;
}

}  // namespace onnxfit
