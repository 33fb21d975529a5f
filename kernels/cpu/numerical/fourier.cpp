// Fourier transforms, by Eigen.

#include <algorithm>
#include <bit>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "ir/host_tensor.h"
#include "ir/support/error.h"
#include "kernels/common/axis_view.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

using Signal = std::vector<std::complex<double>>;

// The forward transform of one length.
class Transform {
 public:
  explicit Transform(int64_t size) : size_(size) {
    constexpr int64_t kLargestFactor = 64;
    int64_t rest = size;
    for (int64_t factor = 2; factor <= kLargestFactor; ++factor) {
      while (rest % factor == 0) rest /= factor;
    }
    if (rest == 1) return;
    // The library's time grows with the largest prime factor. Bluestein's method makes the transform a
    // convolution with a chirp, which any longer transform can compute.
    Signal filter(std::bit_ceil(static_cast<uint64_t>(2 * size)));
    for (int64_t k = 0; k < size; ++k) {
      chirp_.push_back(std::polar(
          1.0, -std::numbers::pi * static_cast<double>(k * k % (2 * size)) / static_cast<double>(size)));
      filter[k] = filter[(filter.size() - k) % filter.size()] = std::conj(chirp_[k]);
    }
    library_.fwd(filter_spectrum_, filter);
  }

  void operator()(Signal& line) {
    if (size_ == 1) return;
    if (chirp_.empty()) {
      library_.fwd(spectrum_, line);
      return line.swap(spectrum_);
    }
    std::ranges::transform(line, chirp_, line.begin(), std::multiplies());
    line.resize(filter_spectrum_.size());
    library_.fwd(spectrum_, line);
    std::ranges::transform(spectrum_, filter_spectrum_, spectrum_.begin(), std::multiplies());
    library_.inv(line, spectrum_);
    line.resize(size_);
    std::ranges::transform(line, chirp_, line.begin(), std::multiplies());
  }

 private:
  int64_t size_;
  Eigen::FFT<double> library_;
  Signal chirp_, filter_spectrum_, spectrum_;
};

std::vector<Tensor> fourier_transform(const Signature& op, const std::vector<Tensor>& operands) {
  constexpr int64_t kLongest = 1 << 29;  // the library counts in 32 bits
  Tensor result =
      operands[0].dtype() == DType::C128 ? clone(operands[0]) : converted(operands[0], DType::C128);
  const bool forward = op.attrs.flag("forward");
  const std::string& norm = op.attrs.string("normalization");
  // The inverse is the forward transform of the conjugates, conjugated.
  const auto turned = [&](std::complex<double> value) { return forward ? value : std::conj(value); };
  for (const int64_t axis : op.attrs.ints("axes")) {
    const AxisView view(result.shape(), axis);
    if (view.length > kLongest) fail("a transform of more than {} numbers is unsupported", kLongest);
    const double factor = std::pow(view.length, norm == "ortho"                  ? -0.5
                                                : (norm == "forward") == forward ? -1
                                                                                 : 0);
    Transform transform(view.length);
    Signal line(view.length);
    for (int64_t index = 0; index < view.lines(); ++index) {
      auto* first = static_cast<std::complex<double>*>(result.data()) + view.start_of(index);
      for (int64_t i = 0; i < view.length; ++i) line[i] = turned(first[i * view.inner]);
      transform(line);
      for (int64_t i = 0; i < view.length; ++i) first[i * view.inner] = turned(line[i]) * factor;
    }
  }
  return {converted(result, op.result().dtype)};
}

}  // namespace

void add_fourier_kernels(KernelLibrary& library) { library.add_host("fft_c2c", fourier_transform); }

}  // namespace pirogue::cpu
