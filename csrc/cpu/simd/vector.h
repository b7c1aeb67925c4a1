// Vector types and elementary functions for the instruction set that this file is compiled for.
//
// Everything in this folder has internal linkage and uses no standard container: the linker would
// otherwise keep one copy of each inline function, perhaps one that the processor cannot run.
#pragma once

#include <cstdint>

#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace torchlingam::TORCHLINGAM_ISA {
namespace {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

#define TORCHLINGAM_INLINE inline __attribute__((always_inline))

template <class Real>
struct Format;

// kPower: near-minimax coefficients of 2^f on [-1/2, 1/2]; relative error 8e-8 and 2e-16.
template <>
struct Format<float> {
  typedef float Vector __attribute__((vector_size(kVectorBytes)));
  typedef uint32_t Bits __attribute__((vector_size(kVectorBytes)));
  static constexpr uint32_t kMantissaBits = 23, kBias = 127, kSign = 1u << 31;
  static constexpr float kRounder = 0x1.8p23f;
  static constexpr int kDegree = 5;
  static constexpr float kPower[] = {1.00000007332f,  0.69314696823f,   0.240221143378f,
                                     0.055507095981f, 0.0096757576408f, 0.00132779389033f};
};

template <>
struct Format<double> {
  typedef double Vector __attribute__((vector_size(kVectorBytes)));
  typedef uint64_t Bits __attribute__((vector_size(kVectorBytes)));
  static constexpr uint64_t kMantissaBits = 52, kBias = 1023, kSign = 1ull << 63;
  static constexpr double kRounder = 0x1.8p52;
  static constexpr int kDegree = 10;
  static constexpr double kPower[] = {1.0,
                                      0.6931471805599498,
                                      0.24022650695908773,
                                      0.05550410866445364,
                                      0.009618129108031122,
                                      0.0013333558229311983,
                                      0.00015403529966153483,
                                      1.525265771529905e-05,
                                      1.3215660148485666e-06,
                                      1.0208609370917465e-07,
                                      7.037757413068679e-09};
};

template <class Real>
using Vector = typename Format<Real>::Vector;
template <class Real>
using Bits = typename Format<Real>::Bits;
template <class Real>
constexpr int kLanes = kVectorBytes / sizeof(Real);

template <class Real>
TORCHLINGAM_INLINE Vector<Real> broadcast(Real value) {
  return value - Vector<Real>{};
}

// Reads `count` values; the lanes past them are zero.
template <class Real>
TORCHLINGAM_INLINE Vector<Real> load(const Real* from, int64_t count = kLanes<Real>) {
  Vector<Real> value{};
  if (count == kLanes<Real>) {
    __builtin_memcpy(&value, from, sizeof value);
  } else {
#if defined(__AVX512F__)
    const unsigned mask = (1u << (count * (sizeof(Real) / 4))) - 1;
    value = (Vector<Real>)_mm512_maskz_loadu_ps(static_cast<__mmask16>(mask), from);
#else
    for (int lane = 0; lane < kLanes<Real>; ++lane) value[lane] = lane < count ? from[lane] : 0;
#endif
  }
  return value;
}

template <class Real>
TORCHLINGAM_INLINE void store(Real* to, Vector<Real> value, int64_t count = kLanes<Real>) {
  if (count == kLanes<Real>) {
    __builtin_memcpy(to, &value, sizeof value);
  } else {
    for (int lane = 0; lane < kLanes<Real>; ++lane)
      if (lane < count) to[lane] = value[lane];
  }
}

// Calls step(offset, count) for each vector of [begin, end); only the last can be short.
template <class Real, class Step>
TORCHLINGAM_INLINE void for_each_vector(int64_t begin, int64_t end, Step step) {
  for (; begin + kLanes<Real> <= end; begin += kLanes<Real>) step(begin, kLanes<Real>);
  if (begin < end) step(begin, end - begin);
}

// out = the sum of weights[k] * rows[k]
template <class Real>
__attribute__((flatten)) void combine(Real* out, const Real* const* rows, const Real* weights,
                                      int64_t count, int64_t size) {
  constexpr int kParts = 8, kWidth = kLanes<Real>;
  int64_t at = 0;
  for (; at + kParts * kWidth <= size; at += kParts * kWidth) {
    Vector<Real> sums[kParts] = {};
    for (int64_t k = 0; k < count; ++k)
      for (int part = 0; part < kParts; ++part)
        sums[part] += weights[k] * load(rows[k] + at + part * kWidth);
    for (int part = 0; part < kParts; ++part) store(out + at + part * kWidth, sums[part]);
  }
  for_each_vector<Real>(at, size, [&](int64_t i, int64_t lanes) {
    Vector<Real> sum{};
    for (int64_t k = 0; k < count; ++k) sum += weights[k] * load(rows[k] + i, lanes);
    store(out + i, sum, lanes);
  });
}

template <class Real>
void multiply(Real* __restrict out, const Real* x, const Real* y, int64_t size) {
  for (int64_t i = 0; i < size; ++i) out[i] = x[i] * y[i];
}

template <class Real>
TORCHLINGAM_INLINE double sum_lanes(Vector<Real> value) {
  double folded[kLanes<Real>];
  for (int lane = 0; lane < kLanes<Real>; ++lane) folded[lane] = value[lane];
#pragma GCC unroll 4
  for (int half = kLanes<Real> / 2; half > 0; half /= 2)
    for (int lane = 0; lane < half; ++lane) folded[lane] += folded[lane + half];
  return folded[0];
}

// A bit for each lane of a comparison.
template <class Real, class Comparison>
TORCHLINGAM_INLINE uint64_t lane_bits(Comparison holds) {
#if defined(__AVX512F__)
  return sizeof(Real) == 4 ? _mm512_movepi32_mask((__m512i)holds)
                           : _mm512_movepi64_mask((__m512i)holds);
#elif defined(__AVX2__)
  return sizeof(Real) == 4 ? _mm256_movemask_ps((__m256)holds) : _mm256_movemask_pd((__m256d)holds);
#else
  uint64_t bits = 0;
  for (int lane = 0; lane < kLanes<Real>; ++lane) bits |= uint64_t(holds[lane] & 1) << lane;
  return bits;
#endif
}

// a * b + c, with a * b unrounded where the processor can. Left to itself, the compiler might fuse
// a product inside c instead.
TORCHLINGAM_INLINE Vector<float> multiply_add(Vector<float> a, Vector<float> b, Vector<float> c) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

template <class Real>
TORCHLINGAM_INLINE Vector<Real> negative_magnitude(Vector<Real> value) {
  return (Vector<Real>)((Bits<Real>)value | Format<Real>::kSign);
}

template <class Real>
TORCHLINGAM_INLINE Vector<Real> exp2_fraction(Vector<Real> fraction) {
  using F = Format<Real>;
  Vector<Real> power = broadcast(F::kPower[F::kDegree]);
#pragma GCC unroll 16
  for (int k = F::kDegree - 1; k >= 0; --k) power = power * fraction + F::kPower[k];
  return power;
}

// Keeps an argument of exp2_negative in range. AVX-512 underflows by itself.
template <class Real>
TORCHLINGAM_INLINE Vector<Real> at_least([[maybe_unused]] Real least, Vector<Real> value) {
#if defined(__AVX512F__)
  return value;
#elif defined(__AVX2__)
  // GCC makes a comparison and a blend of the plain form.
  if constexpr (sizeof(Real) == 4)
    return _mm256_max_ps(broadcast(least), value);
  else
    return _mm256_max_pd(broadcast(least), value);
#else
  return broadcast(least) > value ? broadcast(least) : value;
#endif
}

// 2^y for y <= 0, where the result is a normal number.
template <class Real>
TORCHLINGAM_INLINE Vector<Real> exp2_negative(Vector<Real> y) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Real) == 4) {
    const Vector<Real> fraction = _mm512_maskz_reduce_ps(0xffff, y, _MM_FROUND_NO_EXC);
    return _mm512_maskz_scalef_ps(0xffff, exp2_fraction<Real>(fraction), y - fraction);
  } else {
    const Vector<Real> fraction = _mm512_maskz_reduce_pd(0xff, y, _MM_FROUND_NO_EXC);
    return _mm512_maskz_scalef_pd(0xff, exp2_fraction<Real>(fraction), y - fraction);
  }
#else
  using F = Format<Real>;
  // Adding kRounder leaves round(y) in the low bits, from where it shifts into the exponent.
  const Vector<Real> shifted = y + F::kRounder;
  const Vector<Real> power = exp2_fraction<Real>(y - (shifted - F::kRounder));
  return (Vector<Real>)((Bits<Real>)power + ((Bits<Real>)shifted << F::kMantissaBits));
#endif
}

// Of a normal number, by the series of atanh on a mantissa near one. In double, the error is under
// 1e-12.
template <class Real>
TORCHLINGAM_INLINE Vector<Real> logarithm(Vector<Real> x) {
  using F = Format<Real>;
  constexpr Real kShift = F::kRounder / Real(1.5), kLog2 = 0.6931471805599453;
  constexpr int kLastOdd = sizeof(Real) == 4 ? 9 : 13;
  const Bits<Real> one = (Bits<Real>)broadcast(Real(1));
  const Bits<Real> exponent =
      ((Bits<Real>)x + (one - (Bits<Real>)broadcast(Real(0.7071067811865476)))) >> F::kMantissaBits;
  const Vector<Real> mantissa =
      (Vector<Real>)((Bits<Real>)x + one - (exponent << F::kMantissaBits));
  const Vector<Real> ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio;
  Vector<Real> series = broadcast(Real(2.0 / kLastOdd));
#pragma GCC unroll 8
  for (int odd = kLastOdd - 2; odd > 0; odd -= 2) series = series * square + Real(2.0 / odd);
  return ((Vector<Real>)(exponent | (Bits<Real>)broadcast(kShift)) - (kShift + F::kBias)) * kLog2 +
         series * ratio;
}

}  // namespace
}  // namespace torchlingam::TORCHLINGAM_ISA
