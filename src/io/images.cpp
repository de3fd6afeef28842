#include "io/images.hpp"

#include <algorithm>
#include <climits>
#include <cmath>
#include <memory>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "io/files.hpp"

// Private copies, so that they cannot clash with an application's own.
#define STB_IMAGE_STATIC
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_FAILURE_USERMSG
#define STBI_MAX_DIMENSIONS 16384
#include <stb_image.h>
#define STB_IMAGE_RESIZE_STATIC
#define STB_IMAGE_RESIZE_IMPLEMENTATION
#include <stb_image_resize2.h>

namespace onnxfit {
namespace {

/// The grey with which YOLO's training pads.
constexpr uint8_t letterbox_grey = 114;

/// Rows of pixels, with their channels together.
struct Image {
  int width = 0;
  int height = 0;
  int channels = 0;
  std::vector<uint8_t> pixels;
};

Image decode(const std::string& path, int channels) {
  const Bytes file = map_file(path);
  Image image{.channels = channels};
  const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data),
                            static_cast<int>(std::min<size_t>(file.size, INT_MAX)), &image.width, &image.height,
                            nullptr, channels),
      stbi_image_free);
  if (!pixels)
    fail("cannot read the image {}: {}", in_quotes(path),
         printable(stbi_failure_reason() ? stbi_failure_reason() : "it is corrupt"));
  image.pixels.assign(pixels.get(), pixels.get() + (static_cast<size_t>(image.width) * image.height * channels));
  return image;
}

/// Bilinear, and widened when it shrinks, as Pillow's is.
Image resized(const Image& image, int width, int height, std::string_view mode) {
  Image result{width, height, image.channels};
  result.pixels.assign(static_cast<size_t>(width) * height * image.channels, letterbox_grey);
  // Above 1, the image is wider in proportion than the input.
  const double aspect = (1.0 * image.width / image.height) / (1.0 * width / height);
  const int inner_width =
      mode == "letterbox" ? std::clamp(static_cast<int>(std::lround(width * aspect)), 1, width) : width;
  const int inner_height =
      mode == "letterbox" ? std::clamp(static_cast<int>(std::lround(height / aspect)), 1, height) : height;
  const size_t corner = (static_cast<size_t>((height - inner_height) / 2) * width) + ((width - inner_width) / 2);
  STBIR_RESIZE job;
  stbir_resize_init(&job, image.pixels.data(), image.width, image.height, 0, &result.pixels[corner * image.channels],
                    inner_width, inner_height, width * image.channels, image.channels == 1 ? STBIR_1CHANNEL : STBIR_RGB,
                    STBIR_TYPE_UINT8);
  stbir_set_filters(&job, STBIR_FILTER_TRIANGLE, STBIR_FILTER_TRIANGLE);
  if (mode == "crop") {
    const double left = std::max(0.0, 1 - (1 / aspect)) / 2;
    const double top = std::max(0.0, 1 - aspect) / 2;
    stbir_set_input_subrect(&job, left, top, 1 - left, 1 - top);
  }
  if (stbir_resize_extended(&job) == 0)
    fail("cannot resize an image of {}x{} to {}x{}", image.width, image.height, width, height);
  return result;
}

double of_channel(const std::vector<double>& numbers, int channel, double usual) {
  return numbers.empty() ? usual : numbers[channel % numbers.size()];
}

}  // namespace

bool is_image_file(const std::string& path) {
  const std::string name = lower_case(path);
  return name.ends_with(".jpg") || name.ends_with(".jpeg") || name.ends_with(".png");
}

Tensor read_image(const std::string& path, const Type& input, const ImageOptions& options) {
  const Shape shape = input.shape.value_or(Shape());
  const auto is_colours = [&](int axis) { return shape.end()[axis] == 1 || shape.end()[axis] == 3; };
  if ((shape.size() != 3 && shape.size() != 4) || !is_arithmetic(input.dtype) || (!is_colours(-3) && !is_colours(-1)))
    fail("{} is an image, but the input is {}, which has no 1 or 3 channels beside a height and a width",
         in_quotes(path), input.text());
  const bool planar = is_colours(-3);
  const auto channels = static_cast<int>(shape.end()[planar ? -3 : -1].value());
  if (is_float(input.dtype) && options.scale.empty())
    fail("say how pixels become the model's input, (pixel - mean) / scale: for 0 to 1, add --image-scale 255");
  for (const std::vector<double>* numbers : {&options.mean, &options.scale}) {
    if (numbers->size() > 1 && std::ssize(*numbers) != channels)
      fail("the images' mean or scale has {} numbers, but the input has {}", numbers->size(),
           count_of(channels, "channel"));
  }

  Image image = decode(path, channels);
  const auto size_at = [&](int axis, int own) {
    const Dim& size = shape.end()[planar ? axis : axis - 1];
    if (size.is_static() && (size.value() < 1 || size.value() > STBI_MAX_DIMENSIONS))
      fail("no image can fill the input {}", input.text());
    return size.is_static() ? static_cast<int>(size.value()) : own;
  };
  const int height = size_at(-2, image.height);
  const int width = size_at(-1, image.width);
  if (width != image.width || height != image.height) {
    if (options.resize.empty()) {
      fail("{} is {} by {}, but the model takes {} by {}: add --image-resize with stretch, crop or letterbox",
           in_quotes(path), image.width, image.height, width, height);
    }
    image = resized(image, width, height, options.resize);
  }

  const size_t area = static_cast<size_t>(width) * height;
  std::vector<double> elements(area * channels);
  for (int c = 0; c < channels; ++c) {
    const double mean = of_channel(options.mean, c, 0);
    const double scale = of_channel(options.scale, c, 1);
    if (!is_float(input.dtype) &&
        (-mean / scale < lowest_value(input.dtype) || (255 - mean) / scale > highest_value(input.dtype)))
      fail("with this mean and scale, pixels do not fit the input's type, {}", dtype_name(input.dtype));
    const int source = options.bgr ? channels - 1 - c : c;
    for (size_t i = 0; i < area; ++i)
      elements[planar ? (c * area) + i : (i * channels) + c] = (image.pixels[(i * channels) + source] - mean) / scale;
  }
  Ints dims = planar ? Ints{channels, height, width} : Ints{height, width, channels};
  if (shape.size() == 4) dims.insert(dims.begin(), 1);
  return Tensor::from_doubles(input.dtype, std::move(dims), elements);
}

}  // namespace onnxfit
