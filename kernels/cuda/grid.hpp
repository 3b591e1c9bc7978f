#pragma once

#include <memory>
#include <stdexcept>
#include <variant>

#include "common/launch.hpp"
#include "gpu/programs/flash_attention.hpp"
#include "gpu/programs/shared_rows.hpp"
#include "gpu/programs/simple_attention.hpp"
#include "gpu/programs/small.hpp"
#include "gpu/programs/teams.hpp"

namespace memgrid::gpu {

/// A program with its arguments, as cudaLaunchKernel takes it.
struct Grid {
  const void* entry = nullptr;
  int64_t blocks = 0;
  int threads = 0;
  std::shared_ptr<void> program;
};

/// The programs other than a warp for each item of a body.
using Program = std::variant<FlashAttention, FlashQueryGradient, FlashKeyGradient,                    //
                             SimpleAttention, SimpleQueryGradient, SimpleKeyGradient,                 //
                             PlainProduct, ShiftIndices, FewBlocks<kernels::CopyRows>,                //
                             BlockPerItem<kernels::CrossEntropy>, BlockPerItem<kernels::ClipFactor>,  //
                             SharedRows<kernels::RmsNormGradient>, SharedRows<kernels::ColumnSums>>;

// grids.cu defines these two, and so does the emulator, each through Grids with its own entry points.
Grid grid_of(const Program& program);
Grid grid_of_body(const kernels::Kernel& body);

template <template <class> class Entry>
struct Grids {
  template <class Kind>
  static Grid make(const Kind& program) {
    static_assert(sizeof(Kind) <= 4096, "CUDA limits a kernel's arguments to 4 KiB");
    static_assert(std::is_trivially_copyable_v<Kind>, "a kernel's arguments are copied as bytes");
    return {Entry<Kind>::address(), program.blocks(), Kind::kThreads, std::make_shared<Kind>(program)};
  }

  static Grid of(const Program& program) {
    return std::visit([](const auto& kind) { return make(kind); }, program);
  }

  template <class Kind>
  static Grid by_warps(const Kind& body) {
    if constexpr (kernels::Body<Kind>) {
      return make(WarpPerItem<Kind>{body, body.items()});
    } else {
      throw std::logic_error("this kernel is not a shared body");
    }
  }

  static Grid of_body(const kernels::Kernel& body) {
    return std::visit([](const auto& kind) { return by_warps(kind); }, body);
  }
};

}  // namespace memgrid::gpu
