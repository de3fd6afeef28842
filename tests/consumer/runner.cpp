// runner FOLDER: runs the example's plan with the runtime library alone, and prints the sum of its output.
#include <cstdio>
#include <numeric>
#include <onnxfit/pipeline.hpp>

int main(int count, char** words) try {
  if (count != 2) return 2;
  const onnxfit::Array image({1, 3, 64, 64}, std::vector<float>(size_t{3} * 64 * 64, 0.5F));
  const onnxfit::Arrays outputs = onnxfit::Pipeline(words[1]).run({{"image", image}});
  const auto mask = outputs.at("mask").values<float>();
  std::printf("%f\n", std::accumulate(mask.begin(), mask.end(), 0.0));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
