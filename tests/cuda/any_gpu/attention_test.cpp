#include <complex>

#include "cuda_tests/any_gpu/rig.hpp"

namespace memgrid::gpu_tests {
namespace {

using kernels::Attention;
using kernels::AttentionGradient;

struct Shape {
  int64_t batch, time, heads;
};

struct Attended {
  Numbers out, log_sums, dqkv;
  bool operator==(const Attended&) const = default;
};

/// The definition, in double precision, for one query.
void attend_plainly(const Shape& shape, int64_t sequence, int64_t head, int64_t now, const Numbers& qkv,
                    const Numbers& dout, Attended& result) {
  const auto place = [&](int64_t t, int part) {
    return (((sequence * shape.time + t) * 3 + part) * shape.heads + head) * 64;
  };
  const int64_t row = ((sequence * shape.time + now) * shape.heads + head) * 64;
  Numbers weights(now + 1);
  Numbers dweights(now + 1);
  double sum = 0;
  for (int64_t t = 0; t <= now; ++t) {
    for (int i = 0; i < 64; ++i) weights[t] += qkv[place(now, 0) + i] * qkv[place(t, 1) + i] / 8;
    for (int i = 0; i < 64; ++i) dweights[t] += dout[row + i] * qkv[place(t, 2) + i];
    sum += weights[t] = std::exp(weights[t]);
  }
  result.log_sums[(sequence * shape.heads + head) * shape.time + now] = std::log(sum);
  double mean = 0;
  for (int64_t t = 0; t <= now; ++t) mean += (weights[t] /= sum) * dweights[t];
  for (int64_t t = 0; t <= now; ++t) {
    const double dscore = weights[t] * (dweights[t] - mean) / 8;
    for (int i = 0; i < 64; ++i) {
      result.out[row + i] += weights[t] * qkv[place(t, 2) + i];
      result.dqkv[place(now, 0) + i] += dscore * qkv[place(t, 1) + i];
      result.dqkv[place(t, 1) + i] += dscore * qkv[place(now, 0) + i];
      result.dqkv[place(t, 2) + i] += weights[t] * dout[row + i];
    }
  }
}

/// Each pair, as a complex number, times the conjugate of its position's.
void turn_back_plainly(const Shape& shape, const Numbers& angles, Numbers& dqkv) {
  for (int64_t at = 0; at < std::ssize(dqkv); ++at) {
    const int64_t part = at / (64 * shape.heads);
    if (part % 3 == 2 || at % 64 >= 32) continue;
    const int64_t angle = part / 3 % shape.time * 64 + at % 64;
    const auto turned = std::complex(dqkv[at], dqkv[at + 32]) * std::complex(angles[angle], -angles[angle + 32]);
    dqkv[at] = turned.real();
    dqkv[at + 32] = turned.imag();
  }
}

class AttentionRig {
 public:
  AttentionRig(Device& device, Shape shape, bool is_narrow, int64_t offset = 0, float range = 2)
      : rig_(device, is_narrow, offset), shape_(shape), rows_(shape.batch * shape.time * shape.heads) {
    const Attention forward{rig_.floats(3 * rows_ * 64, -range, range),
                            rig_.floats(rows_ * 64),
                            rig_.wide(rows_),
                            shape.batch,
                            shape.time,
                            shape.heads};
    call_ = {forward, rig_.floats(rows_ * 64), rig_.floats(3 * rows_ * 64), rig_.wide(rows_)};
  }

  void turn_gradients_back() { call_.angles = {rig_.wide(shape_.time * 64)}; }

  Attended run() {
    rig_.run(call_.forward);
    rig_.run(call_);
    return {rig_.read(call_.forward.out.data), rig_.read(call_.forward.log_sums), rig_.read(call_.dqkv.data)};
  }

  Attended expected() const {
    Attended result{Numbers(rows_ * 64), Numbers(rows_), Numbers(3 * rows_ * 64)};
    const Numbers qkv = rig_.read(call_.forward.qkv.data);
    const Numbers dout = rig_.read(call_.dout.data);
    for (int64_t i = 0; i < rows_; ++i) {
      attend_plainly(shape_, i / shape_.time / shape_.heads, i / shape_.time % shape_.heads, i % shape_.time, qkv, dout,
                     result);
    }
    if (call_.angles) turn_back_plainly(shape_, rig_.read(call_.angles.data), result.dqkv);
    return result;
  }

  void expect_right(double tolerance, double floor = 0.5) {
    SCOPED_TRACE("time " + std::to_string(shape_.time));
    const Attended found = run();
    const Attended wanted = expected();
    EXPECT_TRUE(are_near(found.out, wanted.out, tolerance, floor));
    EXPECT_TRUE(are_near(found.log_sums, wanted.log_sums, 1e-5, 2 * floor));
    EXPECT_TRUE(are_near(found.dqkv, wanted.dqkv, tolerance, floor));
  }

  /// Gives the last position other keys and values.
  void change_last_position() {
    const int64_t width = 3 * shape_.heads * 64;
    rig_.run(kernels::Fill{call_.forward.qkv + (shape_.batch * shape_.time - 1) * width, width, 0, 9, 1});
  }

 private:
  Rig rig_;
  Shape shape_;
  int64_t rows_;
  AttentionGradient call_;
};

constexpr double kNarrowTolerance = 1.0 / 64;
using AttentionKernels = OnGpu;

TEST_F(AttentionKernels, SimpleOnesAgreeWithTheDefinition) {
  const Variable version("MEMGRID_CUDA_ATTENTION", "simple");
  const auto gpu = open_gpu();
  for (const Shape shape : {Shape{1, 1, 1}, {2, 5, 3}, {1, 16, 1}, {2, 35, 1}}) {
    AttentionRig(*gpu, shape, false).expect_right(1e-5);
    AttentionRig(*gpu, shape, true).expect_right(kNarrowTolerance);
  }
}

TEST_F(AttentionKernels, FlashOnesAgreeWithTheDefinition) {
  const Variable version("MEMGRID_CUDA_ATTENTION", "flash");
  const auto gpu = open_gpu();
  for (const Shape shape : {Shape{1, 1, 1}, {2, 17, 3}, {1, 64, 1}, {2, 65, 2}, {1, 128, 1}, {1, 203, 1}}) {
    AttentionRig(*gpu, shape, true).expect_right(kNarrowTolerance);
  }
}

TEST_F(AttentionKernels, TurnGradientsBackByTheDefinition) {
  for (const char* name : {"simple", "flash"}) {
    const Variable version("MEMGRID_CUDA_ATTENTION", name);
    const auto gpu = open_gpu();
    AttentionRig rig(*gpu, {2, 67, 2}, true);
    rig.turn_gradients_back();
    rig.expect_right(kNarrowTolerance, 1);
  }
}

TEST_F(AttentionKernels, ScoresPastTheRangeOfExpDoNotOverflow) {
  for (const char* name : {"simple", "flash"}) {
    const Variable version("MEMGRID_CUDA_ATTENTION", name);
    const auto gpu = open_gpu();
    AttentionRig(*gpu, {1, 70, 1}, true, 0, 12).expect_right(kNarrowTolerance, 40);
  }
}

TEST_F(AttentionKernels, TakeTensorsThatTheTensorCoresCannot) {
  const Variable version("MEMGRID_CUDA_ATTENTION", "flash");
  const auto gpu = open_gpu();
  AttentionRig(*gpu, {1, 9, 2}, true, 1).expect_right(kNarrowTolerance);
  AttentionRig(*gpu, {1, 9, 2}, false).expect_right(1e-5);
}

TEST_F(AttentionKernels, GiveTheSameBitsInAnyOrderWhateverComesLater) {
  for (const Shape shape : {Shape{1, 21, 1}, {1, 150, 1}}) {
    const Variable version("MEMGRID_CUDA_ATTENTION", shape.time < 64 ? "simple" : "flash");
    const auto gpu = open_gpu();
    AttentionRig rig(*gpu, shape, true);
    vary_schedule(0);
    const Attended first = rig.run();
    for (int round = 1; round < kRounds; ++round) {
      vary_schedule(round);
      EXPECT_TRUE(rig.run() == first);
    }
    rig.change_last_position();
    const Numbers changed = rig.run().out;
    EXPECT_TRUE(std::equal(changed.begin(), changed.end() - 64, first.out.begin()));
    EXPECT_TRUE(changed != first.out);
  }
}

TEST_F(AttentionKernels, PassTheirOwnCheck) {
  const auto gpu = open_gpu();
  AttentionRig(*gpu, {1, 67, 1}, true).expect_right(kNarrowTolerance);
  EXPECT_EQ(gpu->describe().versions["attention"], "checked");
}

TEST_F(AttentionKernels, AreRightAndRepeatOnAFullCard) {
  if (!is_fast()) GTEST_SKIP() << "too slow to emulate";
  for (const char* name : {"simple", "flash"}) {
    const Variable version("MEMGRID_CUDA_ATTENTION", name);
    const auto gpu = open_gpu();
    AttentionRig rig(*gpu, {16, 512, 4}, true);
    rig.expect_right(kNarrowTolerance, 1);
    EXPECT_TRUE(rig.run() == rig.run());
  }
}

}  // namespace
}  // namespace memgrid::gpu_tests
