#include "runtime/worker/protocol.hpp"

int main() { onnxfit::worker::serve(); }
