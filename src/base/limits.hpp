#pragma once

#include <cstddef>
#include <cstdint>

/// Bounds far above real use. Past one, onnxfit refuses quickly and names it.
namespace onnxfit::limits {

/// Bodies inside bodies, and functions that call functions.
inline constexpr int nesting = 32;
/// Nodes in a model, also after its functions are inlined.
inline constexpr size_t nodes = 2'000'000;
inline constexpr size_t rank = 64;
/// Iterations of one unrolled Loop, Scan or recurrent layer.
inline constexpr int64_t unrolled_steps = 1024;
/// Nodes that one rewrite may produce.
inline constexpr size_t nodes_per_rewrite = 200'000;
/// The size of one computed constant.
inline constexpr size_t folded_bytes = size_t{2} << 30U;
/// How much larger a computed constant may be than what it is computed from.
inline constexpr size_t folded_growth = size_t{64} << 20U;
/// Tensors held while one sample is verified.
inline constexpr size_t verification_bytes = size_t{8} << 30U;

}  // namespace onnxfit::limits
