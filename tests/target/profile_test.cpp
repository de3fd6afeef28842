#include "target/profile.hpp"

#include "base/text.hpp"
#include "profiles.hpp"

namespace onnxfit::test {
namespace {

using Cause = Legality::Cause;

constexpr std::string_view relu = "(float[1,4] x) => (y) { y = Relu(x) }";
constexpr std::string_view softmax = "(float[N,4,2] x) => (y) { y = Softmax<axis = -2>(x) }";
constexpr std::string_view reshape = "(float[2,4] x) => (y) <int64[5] s = {1, 1, 2, 2, 2}> { y = Reshape(x, s) }";
constexpr std::string_view custom = "(float[1,4] x) => (float[1,4] y) { y = com.microsoft.Mystery<level = 3>(x) }";

TEST(Profile, RefusesWhatItDoesNotList) {
  EXPECT_TRUE(verdict_on(target_of("allow = ['Relu']"), relu).legal());
  EXPECT_EQ(verdict_on(target_of("allow = ['Relu']"), softmax).cause, Cause::op);
  EXPECT_TRUE(verdict_on(target_of("unlisted = 'allow'"), custom).legal());
  EXPECT_EQ(verdict_on(target_of("allow = ['Relu']\ndeny = ['Relu']"), relu).cause, Cause::op);
}

TEST(Profile, SaysWhatItNeedsAndWhatItFound) {
  const Target target =
      target_of("ops.Softmax.require = [{ that = 'axis == input.rank - 1', why = 'last axis only' }]");
  EXPECT_EQ(verdict_on(target, softmax).text(), "last axis only (axis = 1, input.rank = 3)");
  EXPECT_EQ(verdict_on(target_of("ops.'com.microsoft:Mystery'.require = ['level < 3']"), custom).text(),
            "it needs level < 3 (level = 3)");
}

TEST(Profile, UnknownIsNotLegalButAFaultComesFirst) {
  EXPECT_EQ(verdict_on(target_of("ops.Softmax.require = ['input.shape[0] == 1']"), softmax).cause, Cause::unknown);
  EXPECT_EQ(verdict_on(target_of("ops.Softmax.require = ['input.shape[0] == 1', 'axis == 0']"), softmax).cause,
            Cause::constraint);
  EXPECT_EQ(verdict_on(target_of("ops.Softmax.differs = [{ when = 'axis == 1', why = 'w' }]"), softmax).cause,
            Cause::differs);
  EXPECT_TRUE(verdict_on(target_of("ops.Softmax.require = [{ when = 'axis == 2', that = 'false' }]"), softmax).legal());
}

TEST(Profile, AnOperatorsLimitsReplaceTheSharedOnes) {
  const std::string shared = "unlisted = 'allow'\n[limits]\ndtypes = ['int8']\nstatic_shapes = true\n";
  EXPECT_EQ(verdict_on(target_of(shared), relu).cause, Cause::dtype);
  const Target target = target_of(shared + "[ops.'Relu Softmax Reshape']\ndtypes = ['float32']");
  EXPECT_TRUE(verdict_on(target, relu).legal());
  EXPECT_TRUE(verdict_on(target, reshape).legal()) << "a constant shape is no tensor";
  EXPECT_EQ(verdict_on(target, softmax).cause, Cause::dynamic_shape);
}

TEST(Profile, RankAndSizeComeLastAndCoverWeights) {
  EXPECT_EQ(verdict_on(target_of("ops.Reshape.max_rank = 4"), reshape).cause, Cause::rank);
  EXPECT_EQ(verdict_on(target_of("ops.Reshape = { max_rank = 4, require = ['false'] }"), reshape).cause,
            Cause::constraint);
  EXPECT_EQ(
      verdict_on(target_of("ops.Gather.max_dimension = 8"), "(float[9,2] W, int64[3] i) => (y) { y = Gather(W, i) }")
          .cause,
      Cause::size);
}

TEST(Profile, JudgesAFusionByItsResult) {
  constexpr std::string_view sum = "(float[3,4] x, float[4,4] W) => (y) { m = MatMul(x, W)  y = Add(m, x) }";
  const std::string parts = "allow = ['Add', 'MatMul']\nops.Gemm.require = [{ that = 'C.constant', why = 'no' }]\n";
  EXPECT_TRUE(verdict_on(target_of(parts), sum).legal());
  const Legality legality = verdict_on(target_of(parts + "fusions = ['gemm']"), sum);
  EXPECT_EQ(legality.cause, Cause::differs);
  EXPECT_EQ(legality.need, "the runtime fuses it into one Gemm, and then no");
  EXPECT_TRUE(verdict_on(target_of("unlisted = 'allow'\nfusions = ['gemm']"), sum).legal());
  EXPECT_TRUE(mentions(error_from([] { target_of("fusions = ['gem']"); }), "gemm"));
}

TEST(Profile, LooksInsideBodies) {
  constexpr std::string_view branch = R"((bool c, float[2] x) => (y) { y = If(c) <
      then_branch = a () => (float[2] p) { p = Relu(x) }, else_branch = b () => (float[2] q) { q = Neg(x) }> })";
  EXPECT_TRUE(mentions(verdict_on(target_of("allow = ['If', 'Relu']"), branch).need, "its body holds Neg"));
  EXPECT_EQ(verdict_on(target_of("unlisted = 'allow'\nlimits.bodies = false"), branch).cause, Cause::op);
  EXPECT_FALSE(verdict_on(target_of("unlisted = 'allow'\nlimits.require = ['not in_body']"), branch).legal());
}

TEST(Profile, ExtendsAnother) {
  const ProfileFile parent(
      "format = 1\nstanding = 'source'\nallow = ['Relu']\nparameters.wanted = 2\n"
      "ops.Softmax = { require = ['axis == wanted'], cost = '2 * input.rank' }",
      "parent");
  const std::string extends = "extends = '" + parent.name() + "'\n";
  const Target child = target_of(extends + "[[ops.Relu.require]]\nthat = 'input.rank > 2'");
  EXPECT_FALSE(verdict_on(child, relu).legal());
  EXPECT_FALSE(verdict_on(child, softmax).legal());
  EXPECT_EQ(child.profile().standing, Standing::unstated);
  EXPECT_EQ(child.cost_factor(*imported(softmax).graph->nodes().back()), 6);
  EXPECT_TRUE(verdict_on(target_of(extends + "parameters.wanted = 1"), softmax).legal());
  EXPECT_TRUE(verdict_on(target_of(extends + "ops.Softmax.inherit = false"), softmax).legal());
}

TEST(Profile, HasVersions) {
  const ProfileFile file("format = 1\ndefault_version = '2'\n[versions.1]\n[versions.2]\nallow = ['Relu']");
  EXPECT_TRUE(verdict_on(Target::load(file.path()), relu).legal());
  EXPECT_FALSE(verdict_on(Target::load(file.path() + "@1"), relu).legal());
  EXPECT_TRUE(mentions(error_from([&] { Target::load(file.path() + "@3"); }), "no version '3'; it has 1, 2"));
}

TEST(Profile, ReadsWindowsFiles) {
  const ProfileFile file(
      "\xEF\xBB\xBF"
      "format = 1\r\n[ops.Relu]\r\nrequire = ['''true and\r\n  true''']\r\n");
  EXPECT_TRUE(verdict_on(Target::load(file.path()), relu).legal());
}

TEST(Profile, NamesTheLineOfAMistake) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"alow = []", "mine.toml:2: unknown key 'alow'; did you mean 'allow'?"},
           {"allow = [\n'Relu',\n'Sofmax']", "mine.toml:4: unknown operator 'Sofmax'; did you mean 'Softmax'?"},
           {"[limits]\nmaxrank = 4", ":3: unknown key 'maxrank' in 'limits'; did you mean 'max_rank'?"},
           {"[ops.conv]", ":2: unknown operator 'conv'; did you mean 'Conv'?"},
           {"[ops.Conv]\n\nrequire = ['grop == 1']", ":4: in \"grop == 1\": Conv has no 'grop'"},
           {"ops.Conv.require = ['group']", "where a condition is needed"},
           {"ops.Conv.require = [{ why = 'w' }]", "lacks 'that'"},
           {"limits.dtypes = ['flaot32']", "did you mean 'float32'?"},
           {"limits.max_rank = '4'", "'max_rank' must be a whole number"},
           {"limits = { min_opset = 20, max_opset = 12 }", "leaves no opset"},
           {"allow = 'Relu'", "'allow' must be a list"},
           {"ops.Relu.cost = 0", "must be a positive number"},
           {"extends = 'nnapl'", ":2: unknown target 'nnapl'; did you mean 'nnapi'?"},
           {"extends = '" + ProfileFile("").name() + "'", "in a circle"},
           {"default_version = '1'\n[versions.1]\n[versions.2]\nops.Relu.require = ['oops']", ":5: in \"oops\""},
           {join(Strings(100000, "a"), ".") + " = 1", ":2: a line may hold 2048 dots at most"},
           {"allow = [", "not valid TOML"}}) {
    EXPECT_TRUE(mentions(error_from([&] { target_of(text); }), message));
  }
  EXPECT_TRUE(mentions(error_from([] { Target::load(ProfileFile("").path()); }), "format = 1"));
  EXPECT_TRUE(mentions(error_from([] { Target::load(ProfileFile("format = 2").path()); }), "of format 2"));
  EXPECT_TRUE(mentions(error_from([] { Target::load("absent.toml"); }), "cannot read the profile 'absent.toml'"));
}

TEST(TargetOverrides, DeniesAndAllows) {
  EXPECT_TRUE(verdict_on(Target::load("", {.deny = {"Relu", "Constant"}}), custom).legal());
  EXPECT_EQ(verdict_on(Target::load("", {.deny = {"Relu"}}), relu).cause, Cause::op);
  EXPECT_EQ(verdict_on(Target::load("", {.allow = {"Relu"}}), custom).cause, Cause::op);
  EXPECT_TRUE(verdict_on(Target::load("", {.allow = {"Relu"}}), relu).legal());
  EXPECT_EQ(verdict_on(Target::load("nnapi", {.allow = {"Tanh"}}), relu).cause, Cause::op);
  EXPECT_FALSE(verdict_on(Target::load("nnapi", {.allow = {"Erf"}}), "(float[2] x) => (y) { y = Erf(x) }").legal());
  EXPECT_EQ(verdict_on(Target::load("", {.max_rank = 4}), reshape).cause, Cause::rank);
  EXPECT_EQ(verdict_on(Target::load("nnapi", {.max_rank = 6}), reshape).cause, Cause::rank);
}

TEST(TargetOverrides, NamesTheModelsCustomOperators) {
  const FileModel model = written(custom);
  EXPECT_EQ(verdict_on(Target::load("", {.deny = {"Mystery"}}, &model), custom).cause, Cause::op);
  EXPECT_TRUE(mentions(error_from([&] { Target::load("", {.deny = {"com.microsoft:Mistery"}}, &model); }),
                       "did you mean 'Mystery'?"));
  EXPECT_TRUE(mentions(error_from([] { Target::load("", {.deny = {"Mystery"}}); }), "unknown operator"));
  EXPECT_EQ(Target::load("", {.deny = {"Scaler"}}).profile().denied_operators(), Strings{"ai.onnx.ml:Scaler"});
}

TEST(TargetOverrides, GoesByTheOpset) {
  constexpr std::string_view resize = R"((float[1,1,2,2] x) => (y) <float[4] s = {1, 1, 2, 2}> {
      y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, "", s) })";
  const Target target = Target::load("", {.deny = {"Upsample"}});
  EXPECT_EQ(verdict_on(target, resize, 9).cause, Cause::op);
  EXPECT_TRUE(verdict_on(target, resize, 11).legal());
  EXPECT_EQ(verdict_on(target, "(float[2] x) => (y) { y = HardSwish(x) }", 13).cause, Cause::opset);
  EXPECT_EQ(Target::load("", {.opset = 11}).max_opset(), 11);
  EXPECT_TRUE(mentions(error_from([] { Target::load("rknn-rk3588", {.opset = 21}); }), "takes 12 to 19"));
}

}  // namespace
}  // namespace onnxfit::test
