// Views of a stored tensor as a batch of matrices, or as the scales of one.
#pragma once

#include "harness/files/tensor_file.h"

namespace gemmcheck {

// Leading axes fold into the batch, and a vector is one row. Raw bits and bytes are taken as `wanted`, if
// that is given and has their width; numbers keep their own dtype.
Tensor matrix_view(const StoredTensor& stored, std::optional<Dtype> wanted);

// Its name and shape, for a message.
std::string shape_text(const StoredTensor& stored);

struct ScaleView {
  Tensor factors;     // [row blocks, k blocks]
  std::string block;  // As in a case line.
  bool transposed = false;
};

// Every way that `stored` can be the scales of `operand`, the likeliest first. `block` and `tiling` are what
// the case says, if anything.
std::vector<ScaleView> scale_views(const StoredTensor& stored, std::optional<Dtype> wanted,
                                   const Layout& operand, std::optional<std::string_view> block,
                                   Tiling tiling);

}  // namespace gemmcheck
