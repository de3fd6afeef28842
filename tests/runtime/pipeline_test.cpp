#include "onnxfit/pipeline.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <atomic>
#include <future>

#include "io/files.hpp"
#include "io/onnx_file.hpp"
#include "ops/opsets/import.hpp"
#include "partition/cut.hpp"
#include "partition/layout.hpp"
#include "support/models.hpp"

namespace onnxfit {
namespace {

using Numbers = std::vector<float>;

Numbers numbers(const Array& array) { return {array.values<float>().begin(), array.values<float>().end()}; }

Arrays frame(float first) { return {{"x", Array({1, 2, 1, 3}, Numbers{first, 2, 3, 4, 5, 6})}}; }

/// The device's stage, b = a * a, in any layout.
Arrays square(const Arrays& inputs) {
  Numbers values = numbers(inputs.at("a"));
  for (float& value : values) value *= value;
  return {{"b", Array(inputs.at("a").shape(), values)}};
}

/// Frames 0, 1 and so on, of which `asked` have been asked for.
FrameSource counting(std::atomic<int>& asked, int count) {
  return [&asked, count]() -> std::optional<Arrays> {
    const int index = asked++;
    return index < count ? std::optional(frame(static_cast<float>(index))) : std::nullopt;
  };
}

template <typename Action>
void expect_error(const Action& action, const std::string& words) {
  try {
    static_cast<void>(action());
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
  }
}

/// y = x * x + x, as host, device and host.
class Pipelines : public testing::Test {
 protected:
  Pipeline load(Layout layout = Layout::onnx) {
    FileModel model =
        test::written("(float[1,2,1,3] x) => (float[1,2,1,3] y) { a = Neg(x)  b = Mul(a, a)  y = Add(b, x) }");
    const Partition parts = cut(model, import_model(model), {{"a"}, {"b"}});
    const Plan plan = make_plan(model, parts, "onnx", layout);
    for (size_t i = 0; i < parts.stages.size(); ++i) {
      FileModel stage = extract_stage(model, parts.stages[i]);
      apply_layout(stage, plan.stages[i]);
      write_model(stage, files_.emplace_back(folder_ + "/" + plan.stages[i].file));
    }
    write_file(files_.emplace_back(folder_ + "/plan.json"), plan_json(plan));
    return Pipeline(folder_, {.threads = 1});
  }

  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override {
    for (const std::string& file : files_) unlink(file.c_str());
    rmdir(folder_.c_str());
  }

 private:
  std::string folder_ = testing::TempDir() + "onnxfit-XXXXXX";
  Strings files_;
};

TEST(Arrays, RefuseTheWrongSizeAndType) {
  expect_error([] { return Array({2, 2}, Numbers{1}); }, "takes 16 bytes");
  expect_error([] { return Array({1}, Numbers{1}).values<int32_t>(); }, "holds float32, not int32");
  EXPECT_EQ(Array({1}, std::vector<std::string>{"a"}).strings().at(0), "a");
}

TEST(Arrays, AlignWhatTheyShare) {
  const auto buffer = std::make_shared<std::vector<std::byte>>(9);
  const Array array("float64", {1}, std::span(*buffer).subspan(1), buffer);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(array.bytes().data()) % alignof(double), 0);
}

TEST_F(Pipelines, RunAndTimeEveryStage) {
  Pipeline pipeline = load();
  EXPECT_EQ(numbers(pipeline.run(frame(1)).at("y")), (Numbers{2, 6, 12, 20, 30, 42}));
  ASSERT_EQ(pipeline.timings().size(), 3);
  EXPECT_EQ(pipeline.timings()[2].runs, 1);
  pipeline.reset_timings();
  EXPECT_EQ(pipeline.timings()[2].runs, 0);
}

TEST_F(Pipelines, GiveAnExecutorTheLayoutOfThePlan) {
  Pipeline pipeline = load(Layout::nhwc);
  EXPECT_EQ(pipeline.stages()[1].inputs[0].shape, (Ints{1, 1, 3, 2}));
  Numbers seen;
  pipeline.replace(1, [&](const Arrays& inputs) {
    seen = numbers(inputs.at("a"));
    return square(inputs);
  });
  EXPECT_EQ(numbers(pipeline.run(frame(1)).at("y")), (Numbers{2, 6, 12, 20, 30, 42}));
  EXPECT_EQ(seen, (Numbers{-1, -4, -2, -5, -3, -6}));
  EXPECT_TRUE(pipeline.check(1, frame(1)).matches);
}

TEST_F(Pipelines, CatchAWrongExecutor) {
  Pipeline pipeline = load();
  expect_error([&] { return pipeline.check(1, frame(1)); }, "no executor");
  expect_error([&] { pipeline.replace(3, square); }, "no stage 3");
  pipeline.replace(1, [](const Arrays& inputs) { return Arrays{{"b", inputs.at("a")}}; });
  EXPECT_FALSE(pipeline.check(1, frame(1)).matches);
  pipeline.replace(1, [](const Arrays& inputs) { return inputs; });
  expect_error([&] { return pipeline.run(frame(1)); }, "gave no 'b'");
  pipeline.replace(1, [](const Arrays&) { return Arrays{{"b", Array({1}, Numbers{0})}}; });
  expect_error([&] { return pipeline.run(frame(1)); }, "'b' as float32[1]");
  pipeline.replace(1, {});
  EXPECT_EQ(numbers(pipeline.run(frame(1)).at("y"))[0], 2);
}

TEST_F(Pipelines, StreamInOrderEvenWithoutThePipeline) {
  std::atomic<int> asked = 0;
  Stream stream = load().stream(counting(asked, 50));
  for (int i = 0; i < 50; ++i) ASSERT_EQ(numbers(stream.next().value().at("y"))[0], (i * i) + i);
  EXPECT_FALSE(stream.next());
  EXPECT_FALSE(stream.next());
}

TEST_F(Pipelines, OverlapFramesAcrossStages) {
  Pipeline pipeline = load();
  std::promise<void> second_frame_started;
  int calls = 0;
  pipeline.replace(0, [&](const Arrays& inputs) {
    if (++calls == 2) second_frame_started.set_value();
    return Arrays{{"a", inputs.at("x")}};
  });
  pipeline.replace(1, [started = second_frame_started.get_future().share()](const Arrays& inputs) {
    EXPECT_EQ(started.wait_for(std::chrono::minutes(1)), std::future_status::ready);
    return square(inputs);
  });
  std::atomic<int> asked = 0;
  EXPECT_TRUE(pipeline.stream(counting(asked, 2)).next());
}

TEST_F(Pipelines, HoldFewFramesOfAnEndlessStream) {
  std::atomic<int> asked = 0;
  Stream stream = load().stream(counting(asked, 1 << 30), 1);
  for (int taken = 1; taken <= 200; ++taken) {
    ASSERT_TRUE(stream.next());
    // One in each of four queues, and one in each of three stages.
    ASSERT_LE(asked, taken + 7);
  }
}

TEST_F(Pipelines, DeliverAStagesErrorInItsFramesPlace) {
  Pipeline pipeline = load();
  pipeline.replace(1, [](const Arrays& inputs) {
    if (numbers(inputs.at("a"))[0] == -3) throw std::domain_error("the device is gone");
    return square(inputs);
  });
  std::atomic<int> asked = 0;
  Stream stream = pipeline.stream(counting(asked, 1000));
  for (int i = 0; i < 3; ++i) EXPECT_TRUE(stream.next());
  EXPECT_THROW(stream.next(), std::domain_error);
  EXPECT_FALSE(stream.next());
}

TEST_F(Pipelines, DeliverTheSourcesErrorsToo) {
  const Pipeline pipeline = load();
  EXPECT_THROW(pipeline.stream([]() -> std::optional<Arrays> { throw std::range_error("no camera"); }).next(),
               std::range_error);
  expect_error([&] { return pipeline.stream([] { return Arrays{}; }).next(); }, "'x' (float32[1,2,1,3]) is missing");
}

}  // namespace
}  // namespace onnxfit
