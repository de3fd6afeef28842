#include "fuzzer.hpp"
#include "io/arrays.hpp"
#include "io/npy.hpp"

void onnxfit::fuzz::try_input(const Bytes& input) {
  const bool is_archive = as_text(input).starts_with("PK");
  for (const auto& [name, array] : is_archive ? decode_npz(input) : NamedTensors{{"x", decode_npy(input)}}) {
    const NpyParts parts = encode_npy(array);
    const Tensor again =
        must_succeed([&] { return decode_npy(as_bytes(parts.header + std::string(as_text(parts.elements)))); });
    expect(again.dtype() == array.dtype() && again.dims() == array.dims(), "the type changed");
    expect(array.dtype() == DType::string || as_text(again.bytes()) == as_text(array.bytes()), "the elements changed");
  }
}
