#include "fuzzer.hpp"
#include "io/onnx_file.hpp"
#include "ops/opsets/import.hpp"
#include "protobuf_mutator.hpp"

void onnxfit::fuzz::try_input(const Bytes& input) {
  // Larger results are right, but slow.
  constexpr size_t most_bytes = size_t{1} << 16U;
  const FileModel model = parse_model(input);
  const CanonicalModel imported = import_model(model);
  for (const Node* node : imported.graph->all_nodes()) {
    for (const Value* output : node->outputs()) {
      if (!output || !output->known || output->known->dtype() == DType::string) continue;
      if (output->known->byte_size() <= most_bytes) static_cast<void>(output->known->bytes());
    }
  }
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  const std::string changed = onnxfit::fuzz::ProtobufMutator(seed).mutate({reinterpret_cast<char*>(data), size});
  if (seed % 5 == 0 || changed.size() > most) return LLVMFuzzerMutate(data, size, most);
  return changed.copy(reinterpret_cast<char*>(data), most);
}
