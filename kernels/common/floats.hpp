#pragma once

#include "common/pack.hpp"

namespace memgrid::kernels {

/// Real numbers in memory, as f32 or bf16. The type is a flag, so one body serves every mix of types;
/// known_types.hpp makes it a constant. Arithmetic is always f32.
struct Floats {
  void* data = nullptr;
  bool is_narrow = false;

  MEMGRID_SHARED explicit operator bool() const { return data != nullptr; }
  MEMGRID_SHARED float* wide() const { return static_cast<float*>(data); }
  MEMGRID_SHARED uint16_t* halves() const { return static_cast<uint16_t*>(data); }

  MEMGRID_SHARED Floats operator+(int64_t offset) const {
    return {static_cast<char*>(data) + offset * (is_narrow ? 2 : 4), is_narrow};
  }

  MEMGRID_SHARED float get(int64_t at) const { return is_narrow ? widen(halves()[at]) : wide()[at]; }

  MEMGRID_SHARED void set(int64_t at, float value) const {
    if (is_narrow) {
      halves()[at] = narrow(value);
    } else {
      wide()[at] = value;
    }
  }

  /// `count` numbers, with zeros in the other lanes.
  MEMGRID_SHARED Pack load(int64_t at, int count) const {
    if (count == kPack && fits_whole_pack((*this + at).data)) {
      return is_narrow ? load_pack(halves() + at) : load_pack(wide() + at);
    }
    return is_narrow ? load_part(halves() + at, count) : load_part(wide() + at, count);
  }

  MEMGRID_SHARED void store(int64_t at, int count, const Pack& p) const {
    if (count == kPack && fits_whole_pack((*this + at).data)) {
      return is_narrow ? store_pack(halves() + at, p) : store_pack(wide() + at, p);
    }
    is_narrow ? store_part(halves() + at, count, p) : store_part(wide() + at, count, p);
  }
};

MEMGRID_SHARED float largest(const Pack& p) {
  float most = p[0];
  for (int i = 1; i < kPack; ++i) most = p[i] > most ? p[i] : most;
  return most;
}

MEMGRID_SHARED Pack logistic(const Pack& x) { return 1.0F / (1.0F + exponential(-x)); }

}  // namespace memgrid::kernels
