// consumer MODEL FOLDER: fits the example model, runs the plan and prints the sum of its output.
#include <cstdio>
#include <numeric>
#include <onnxfit/onnxfit.hpp>

int main(int count, char** words) try {
  if (count != 3) return 2;
  const onnxfit::Options options{.target = "nnapi"};
  if (onnxfit::check(words[1], options).ok) return 3;

  const onnxfit::Result result = onnxfit::fit(words[1], words[2], options);
  std::fputs(result.text.c_str(), stderr);
  if (!result.ok || !onnxfit::verify(words[1], words[2]).ok) return 1;

  const onnxfit::Array image({1, 3, 64, 64}, std::vector<float>(size_t{3} * 64 * 64, 0.5F));
  const onnxfit::Arrays outputs = onnxfit::Pipeline(words[2]).run({{"image", image}});
  const auto mask = outputs.at("mask").values<float>();
  std::printf("%f\n", std::accumulate(mask.begin(), mask.end(), 0.0));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
