// Replaces the decoding stage of make_detector.py's model with native code, checks that code
// against the stage's ONNX, and streams frames through the result. See docs/stages.md.
#include <cmath>
#include <cstdio>
#include <onnxfit/pipeline.hpp>

namespace {

/// A vendor's runtime takes the place of a device stage in the same way.
onnxfit::Arrays decode(const onnxfit::Arrays& heads) {
  std::vector<float> detections;
  for (const float box : heads.at("raw_boxes").values<float>()) detections.push_back(640 * box);
  for (const float logit : heads.at("logits").values<float>()) detections.push_back(1 / (1 + std::exp(-logit)));
  return {{"detections", onnxfit::Array({1, 6, 8, 8}, std::move(detections))}};
}

onnxfit::Arrays take_picture(int frame) {
  std::vector<float> pixels(3UL * 32 * 32);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = std::sin(static_cast<float>(i * (frame + 1)));
  return {{"image", onnxfit::Array({1, 3, 32, 32}, std::move(pixels))}};
}

int run(const char* folder) {
  onnxfit::Pipeline pipeline(folder);
  const size_t last = pipeline.stages().size() - 1;
  pipeline.replace(last, decode);

  const onnxfit::ExecutorCheck check = pipeline.check(last, take_picture(0));
  std::printf("The native decoder %s its stage (error %.1e).\n", check.matches ? "matches" : "differs from",
              check.outputs.front().error);
  if (!check.matches) return 1;

  onnxfit::Stream stream = pipeline.stream([frame = 0]() mutable -> std::optional<onnxfit::Arrays> {
    if (frame == 5) return std::nullopt;
    return take_picture(frame++);
  });
  while (const auto outputs = stream.next()) {
    std::printf("Last score: %.3f\n", outputs->at("detections").values<float>().back());
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw onnxfit::Error("usage: replaced_stage FOLDER");
  return run(argv[1]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
