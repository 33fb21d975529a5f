// The functions of one element that no product applies, with the formulas of kernels/common/scalar_math.h.

// x = 2^e * m, with m within a factor of the root of 2 of 1. log(m) is a series in (m - 1) / (m + 1).
HWY_INLINE Vec logarithm(Vec x) {
  const Vec least = splat(std::numeric_limits<float>::min());
  const Vec normal = x * if_less(x, least, splat(0x1p24F), splat(1)), whole = significand(normal);
  const Vec halves = if_less(whole, splat(1.41421356F), splat(0), splat(1));
  const Vec e = exponent_field(normal) + halves - if_less(x, least, splat(127 + 24), splat(127));
  const Vec m = whole * multiply_add(halves, splat(-0.5F), splat(1)), s = (m - splat(1)) / (m + splat(1));
  const Vec rest = s * polynomial(s * s, 2.F, 2.F / 3, 2.F / 5, 2.F / 7, 2.F / 9);
  const Vec finite = multiply_add(e, splat(0.693359375F), multiply_add(e, splat(-2.12194440e-4F), rest));
  const Vec unless_positive = if_less(x, splat(0), splat(NAN), if_nan(x, x, splat(-kInfinity)));
  return if_less(splat(0), x, if_less(x, splat(kInfinity), finite, x), unless_positive);
}

// The second term makes up for the rounding of 1 + x.
HWY_INLINE Vec logarithm_of_one_plus(Vec x) {
  const Vec sum = x + splat(1), lost = (x - (sum - splat(1))) / sum;
  return logarithm(sum) + if_nan(lost, splat(0), lost);
}

HWY_INLINE Vec exponential_less_one(Vec x) {
  const Vec near =
      x * polynomial(x, 1.F, 1.F / 2, 1.F / 6, 1.F / 24, 1.F / 120, 1.F / 720, 1.F / 5040, 1.F / 40320);
  return if_less(absolute(x), splat(0.5F), near, exponential(x) - splat(1));
}

HWY_INLINE Vec soft_plus(Vec x, float beta, float threshold) {
  return if_less(splat(threshold), x * splat(beta), x,
                 logarithm_of_one_plus(exponential(x * splat(beta))) * splat(1 / beta));
}

HWY_INLINE Vec logarithm_of_odds(Vec x) { return logarithm(x / (splat(1) - x)); }

// Near zero its series, and elsewhere the formula that `gelu_erf` uses.
HWY_INLINE Vec error_function(Vec x) {
  const Vec size = absolute(x), square = x * x;
  const Vec near =
      x * splat(1.12837917F) * polynomial(square, 1.F, -1.F / 3, 1.F / 10, -1.F / 42, 1.F / 216, -1.F / 1320);
  const Vec t = splat(1) / multiply_add(size, splat(0.3275911F), splat(1));
  const Vec far =
      splat(1) - t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F) *
                     exponential(splat(0) - square);
  return if_less(size, splat(0.5F), near, if_less(x, splat(0), splat(0) - far, far));
}

constexpr float kLargestAngle = 4096;

// sin(x + pi * shift), for a shift of 0 or a half.
HWY_INLINE Vec shifted_sine(Vec x, float shift) {
  const auto nearest = [](Vec value) { return (value + splat(0x1.8p23F)) - splat(0x1.8p23F); };
  const Vec turns = nearest(multiply_add(x, splat(0.318309886F), splat(shift))), n = splat(shift) - turns;
  // Pi in parts so short that their products with n are exact.
  Vec r = x;
  for (const float part :
       {3.140625F, 9.67502593994140625e-4F, 1.50990672409534454e-7F, 5.12668813651417e-12F})
    r = multiply_add(n, splat(part), r);
  const Vec sine = r * polynomial(r * r, 1.F, -1.F / 6, 1.F / 120, -1.F / 5040, 1.F / 362880, -1.F / 39916800,
                                  1.F / 6227020800.F);
  return if_less(absolute(turns - nearest(turns * splat(0.5F)) * splat(2)), splat(0.5F), sine,
                 sine * splat(-1));
}

template <class Formula>
HWY_INLINE void map_row(const float* x, int64_t count, float* y, const Formula& formula) {
  for_each_vector(count, [&](int64_t at, int64_t lanes) {
    store_up_to(formula(load_up_to(x + at, lanes)), y + at, lanes);
  });
}

#define PIROGUE_FUNCTION(name, formula)                                                                  \
  {                                                                                                      \
#name, [](const float* from, [[maybe_unused]] float a, [[maybe_unused]] float b, int64_t count,      \
              float* to) HWY_ATTR { map_row(from, count, to, [&](Vec x) HWY_ATTR { return formula; }); } \
  }

template <bool kCosine>
void sines(const float* x, float /*a*/, float /*b*/, int64_t count, float* y) {
  if (largest_magnitude(x, count) <= kLargestAngle)
    return map_row(x, count, y, [](Vec angle) HWY_ATTR { return shifted_sine(angle, kCosine ? 0.5F : 0); });
  // Each element takes the same way whatever its neighbours are, so that no split changes it.
  for (int64_t i = 0; i < count; ++i) {
    if (std::fabs(x[i]) > kLargestAngle) {
      y[i] = kCosine ? std::cos(x[i]) : std::sin(x[i]);
    } else {
      store_up_to(shifted_sine(splat(x[i]), kCosine ? 0.5F : 0), y + i, 1);
    }
  }
}

constexpr ElementFunction kFunctions[] = {
    PIROGUE_FUNCTION(abs, absolute(x)),
    PIROGUE_FUNCTION(celu, if_less(splat(0), x, x, splat(a) * exponential_less_one(x / splat(a)))),
    {"cos", sines<true>},
    PIROGUE_FUNCTION(elu, if_less(splat(0), x, x, splat(a) * exponential_less_one(x))),
    PIROGUE_FUNCTION(erf, error_function(x)),
    PIROGUE_FUNCTION(expm1, exponential_less_one(x)),
    PIROGUE_FUNCTION(log, logarithm(x)),
    PIROGUE_FUNCTION(log10, logarithm(x) * splat(0.434294482F)),
    PIROGUE_FUNCTION(log1p, logarithm_of_one_plus(x)),
    PIROGUE_FUNCTION(logit, logarithm_of_odds(a == 0 ? x : clamped(x, a, 1 - a))),
    PIROGUE_FUNCTION(logsigmoid,
                     at_most(x, splat(0)) - logarithm_of_one_plus(exponential(splat(0) - absolute(x)))),
    PIROGUE_FUNCTION(mish, x* hyperbolic_tangent(soft_plus(x, 1, a))),
    PIROGUE_FUNCTION(selu, splat(a) * if_less(splat(0), x, x, splat(b) * exponential_less_one(x))),
    {"sin", sines<false>},
    PIROGUE_FUNCTION(softplus, soft_plus(x, a, b)),
    PIROGUE_FUNCTION(stanh, splat(b) * hyperbolic_tangent(splat(a) * x)),
    PIROGUE_FUNCTION(tanh_shrink, x - hyperbolic_tangent(x)),
};

#undef PIROGUE_FUNCTION
