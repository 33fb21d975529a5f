// The rarer functions of single elements, by Eigen.

#include <bit>
#include <numbers>
#include <numeric>
#include <unsupported/Eigen/SpecialFunctions>

#include "ir/host_tensor.h"
#include "ir/support/error.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

// Beyond it, the library's series for the incomplete gamma function are cut short.
constexpr double kLargestShape = 1e5;

using ElementFormula = double (*)(const double* x, const Signature& op);

HostKernel by_element(ElementFormula formula) {
  return [formula](const Signature& op, const std::vector<Tensor>& operands) {
    const Shape& shape = op.result().shape;
    std::vector<Floats> given;
    for (int i = 0; i < op.operand_count() && op.has(i); ++i)
      given.push_back(to_doubles(operands[i].shape() == shape
                                     ? operands[i]
                                     : evaluate("expand", {operands[i]}, {{"shape", shape}})[0]));
    Floats x(given.size());
    for (size_t at = 0; at < given[0].size(); ++at) {
      for (size_t i = 0; i < given.size(); ++i) x[i] = given[i][at];
      given[0][at] = formula(x.data(), op);
    }
    return std::vector{converted(Tensor::of(shape, given[0]), op.result().dtype)};
  };
}

double inverse_error_function(const double* x, const Signature& /*op*/) {
  const double size = std::fabs(*x),
               y = size > 1 ? NAN : -Eigen::numext::ndtri((1 - size) / 2) / std::numbers::sqrt2;
  // Near zero the subtraction has lost digits, which a step of Newton's method brings back.
  return std::copysign(
      size < 0.5 ? y - (std::erf(y) - size) * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi) : y, *x);
}

double polygamma_of(const double* x, const Signature& op) {
  constexpr double kLowest = -1e6;  // the library steps up from a negative number, one at a time
  const int64_t order = op.attrs.integer("n");
  if (order > 0 && *x <= 0 && *x == std::floor(*x)) return order % 2 == 1 ? INFINITY : -INFINITY;
  if (order > 0 && *x < kLowest) fail("a number below {} is unsupported", kLowest);
  return Eigen::numext::polygamma(op.attrs.number("n"), *x);
}

double upper_gamma(const double* x, const Signature& /*op*/) {
  if (x[0] == 0 && x[1] >= 0) return 1;  // as in Paddle
  if (!(x[0] > kLargestShape) || std::isinf(x[0]) || x[1] < 0) return Eigen::numext::igammac(x[0], x[1]);
  // Wilson and Hilferty: the cube root is then normal, to within 1e-7.
  const double variance = 1 / (9 * x[0]);
  return std::erfc((std::cbrt(x[1] / x[0]) - 1 + variance) / std::sqrt(2 * variance)) / 2;
}

double next_float(const double* x, const Signature& op) {
  return op.result().dtype == DType::F64 ? std::nextafter(x[0], x[1])
                                         : std::nextafter(static_cast<float>(x[0]), static_cast<float>(x[1]));
}

// The least number from 0 to `most` at which a distribution function passes `share`. Doubles are in the order
// of their bits, so this takes 64 steps.
template <class Distribution>
double quantile(double share, double most, const Distribution& up_to) {
  uint64_t low = 0;
  for (auto high = std::bit_cast<uint64_t>(most); low < high;) {
    const uint64_t middle = std::midpoint(low, high);
    up_to(std::bit_cast<double>(middle)) > share ? high = middle : low = middle + 1;
  }
  return std::bit_cast<double>(low);
}

double variate_of(const double* x, const Signature& op) {
  namespace math = Eigen::numext;
  const std::string& name = op.attrs.string("distribution");
  if (!(x[1] >= 0 && x[1] <= 0x1p52)) fail("it cannot draw for the parameter {}", x[1]);
  const bool is_binomial = name == "binomial";
  if (is_binomial && !(x[2] >= 0 && x[2] <= 1)) fail("the probability {} is outside [0, 1]", x[2]);
  const double trials = std::floor(x[1]), mean = is_binomial ? trials * x[2] : x[1],
               variance = is_binomial ? mean * (1 - x[2]) : mean;
  if (variance == 0) return mean;
  if (variance > kLargestShape) {
    // The normal distribution, corrected for skew as Cornish and Fisher do.
    const double z = math::ndtri(std::max(x[0], 0x1p-54)), skew = is_binomial         ? 1 - 2 * x[2]
                                                                  : name == "poisson" ? 1
                                                                                      : 2;
    const double value = mean + z * std::sqrt(variance) + skew * (z * z - 1) / 6;
    return name == "standard_gamma" ? value : std::round(value);
  }
  const double most = mean + 40 * std::sqrt(variance) + 40;
  if (name == "standard_gamma")
    return quantile(x[0], most, [&](double at) { return math::igamma(mean, at); });
  if (!is_binomial)
    return quantile(x[0], most, [&](double at) { return math::igammac(std::floor(at) + 1, mean); });
  return quantile(x[0], trials, [&](double at) {
    return math::betainc(trials - std::floor(at), std::floor(at) + 1, 1 - x[2]);
  });
}

}  // namespace

void add_special_kernels(KernelLibrary& library) {
  namespace math = Eigen::numext;
  const std::pair<const char*, ElementFormula> formulas[] = {
      {"digamma", [](const double* x, const Signature&) { return *x == 0 ? -1 / *x : math::digamma(*x); }},
      {"erfinv", inverse_error_function},
      {"gammaincc", upper_gamma},
      {"gammaln", [](const double* x, const Signature&) { return math::lgamma(*x); }},
      {"i0", [](const double* x, const Signature&) { return math::bessel_i0(*x); }},
      {"i0e", [](const double* x, const Signature&) { return math::bessel_i0e(*x); }},
      {"i1", [](const double* x, const Signature&) { return math::bessel_i1(*x); }},
      {"i1e", [](const double* x, const Signature&) { return math::bessel_i1e(*x); }},
      {"lgamma", [](const double* x, const Signature&) { return math::lgamma(*x); }},
      {"nextafter", next_float},
      {"polygamma", polygamma_of},
      {"variates", variate_of}};
  for (const auto& [name, formula] : formulas) library.add_host(name, by_element(formula));
}

}  // namespace pirogue::cpu
