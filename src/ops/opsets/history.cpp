#include "ops/opsets/history.hpp"

#include <array>

namespace onnxfit {

std::span<const MovedAttribute> moved_attributes() {
  using Form = MovedAttribute::Form;
  static constexpr auto table = std::to_array<MovedAttribute>({
      {"Clip", "min", 1, 11, Form::like_data},
      {"Clip", "max", 2, 11, Form::like_data},
      {"DFT", "axis", 2, 20, Form::int_scalar},
      {"Dropout", "ratio", 1, 12, Form::float_scalar},
      {"Pad", "pads", 1, 11, Form::int_list},
      {"Pad", "value", 2, 11, Form::like_data},
      {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare",
       "axes", 1, 18, Form::int_list},
      {"ReduceSum Squeeze Unsqueeze", "axes", 1, 13, Form::int_list},
      {"Slice", "starts", 1, 10, Form::int_list},
      {"Slice", "ends", 2, 10, Form::int_list},
      {"Slice", "axes", 3, 10, Form::int_list},
      {"Split", "split", 1, 13, Form::int_list},
      {"TopK", "k", 1, 10, Form::int_as_list},
      {"Upsample", "scales", 1, 9, Form::float_list},
  });
  return table;
}

}  // namespace onnxfit
