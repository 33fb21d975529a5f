// Elementary functions and activations of a vector.

constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vec clamped(Vec x, float low, float high) { return at_most(at_least(x, splat(low)), splat(high)); }

// The coefficients run from the constant term up.
template <class... Higher>
HWY_INLINE Vec polynomial(Vec x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return multiply_add(polynomial(x, higher...), x, splat(constant));
  }
}

// e^x = 2^(n - 1) * 2e^r, with n the integer nearest x / ln 2. Halving the power keeps it finite up to where
// e^x overflows. Results under 3e-38 become zero, because denormals are slow. Highway's own Exp would give
// zero for NaN and for large arguments.
HWY_INLINE Vec exponential(Vec x) {
  constexpr float kLowest = -86.5F;
  constexpr float kRounder = 0x1.8p23F + 126;  // leaves n - 1, biased, in the low bits
  const Vec bounded = clamped(x, kLowest, 89);
  const Vec rounded = multiply_add(bounded, splat(1.44269504F), splat(kRounder));
  const Vec n = rounded - splat(kRounder);
  // ln 2 in two parts, the first so short that its product with n is exact.
  const Vec r = multiply_add(n, splat(2.12194440e-4F), multiply_add(n, splat(-0.693359375F), bounded));
  const Vec twice = polynomial(r, 2.F, 2.F, 1.F, 2.F / 6, 2.F / 24, 2.F / 120, 2.F / 720);
  return if_less(x, splat(kLowest), splat(0), twice * low_bits_as_exponent(rounded));
}

// numerator * sigmoid(x)
HWY_INLINE Vec times_sigmoid(Vec numerator, Vec x) {
  return numerator / (splat(1) + exponential(splat(0) - x));
}

// The ratio of polynomials with the least relative error on [0, 9], which is 2e-8. By 10 it is above 1.
HWY_INLINE Vec hyperbolic_tangent(Vec x) {
  const Vec bounded = clamped(x, -10, 10);
  const Vec square = bounded * bounded;
  const Vec above = polynomial(square, 1.F, 0.1338398F, 3.4989961e-3F, 2.0661264e-5F, 1.3419823e-8F);
  const Vec below = polynomial(square, 1.F, 0.467173F, 0.025890207F, 3.2910384e-4F, 7.80473e-7F);
  return clamped(bounded * above / below, -1, 1);
}

// The normal distribution's tail comes from Abramowitz and Stegun's formula 7.1.26, good to 1e-7.
HWY_INLINE Vec gelu_erf(Vec x) {
  const Vec t = splat(1) / multiply_add(absolute(x), splat(0.3275911F * 0.70710678F), splat(1));
  const Vec factor = polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F);
  const Vec tail = splat(0.5F) * t * factor * exponential(splat(-0.5F) * x * x);
  return x * if_less(x, splat(0), tail, splat(1) - tail);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Vec gelu_tanh(Vec x) {
  constexpr float kTwiceRootOfTwoOverPi = 1.59576912F;
  return times_sigmoid(x, x * polynomial(x * x, kTwiceRootOfTwoOverPi, kTwiceRootOfTwoOverPi * 0.044715F));
}

template <Activation::Kind kKind>
HWY_INLINE Vec activated(Vec x, float alpha, float beta) {
  using Kind = Activation::Kind;
  if constexpr (kKind == Kind::kClamp) return clamped(x, alpha, beta);
  if constexpr (kKind == Kind::kLeakyRelu) return if_less(x, splat(0), x * splat(alpha), x);
  if constexpr (kKind == Kind::kHardSigmoid) return clamped(multiply_add(x, splat(alpha), splat(beta)), 0, 1);
  if constexpr (kKind == Kind::kHardSwish) return x * (clamped(x + splat(3), 0, 6) * splat(1.F / 6));
  if constexpr (kKind == Kind::kSigmoid) return times_sigmoid(splat(1), x);
  if constexpr (kKind == Kind::kSwish) return times_sigmoid(x, x);
  if constexpr (kKind == Kind::kTanh) return hyperbolic_tangent(x);
  if constexpr (kKind == Kind::kGeluErf) return gelu_erf(x);
  if constexpr (kKind == Kind::kGeluTanh) return gelu_tanh(x);
  if constexpr (kKind == Kind::kExp) return exponential(x);
  return x;
}

template <Activation::Kind kKind>
HWY_FLATTEN void activate_rows(const float* x, float* y, int64_t rows, int64_t columns, int64_t stride,
                               const Epilogue& epilogue) {
  const float alpha = epilogue.activation.alpha;
  const float beta = epilogue.activation.beta;
  const float* scale = epilogue.scale;
  const float* shift = epilogue.shift;
  const bool before = scale && epilogue.scales_first, after = scale && !epilogue.scales_first;
  if (scale == nullptr && stride == columns) {
    columns *= rows;
    rows = 1;
  }
  for (int64_t row = 0; row < rows; ++row, x += stride, y += stride) {
    for_each_vector(columns, [&](int64_t at, int64_t lanes) {
      Vec value = load_up_to(x + at, lanes);
      if (before) value = multiply_add(value, load_up_to(scale + at, lanes), load_up_to(shift + at, lanes));
      value = activated<kKind>(value, alpha, beta);
      if (after) value = multiply_add(value, load_up_to(scale + at, lanes), load_up_to(shift + at, lanes));
      store_up_to(value, y + at, lanes);
    });
  }
}

void activate(const float* x, float* y, int64_t rows, int64_t columns, int64_t stride,
              const Epilogue& epilogue) {
  using Kind = Activation::Kind;
  // In the order of Activation::Kind.
  static constexpr decltype(&activate) kByKind[] = {
      activate_rows<Kind::kNone>,        activate_rows<Kind::kClamp>,     activate_rows<Kind::kLeakyRelu>,
      activate_rows<Kind::kHardSigmoid>, activate_rows<Kind::kHardSwish>, activate_rows<Kind::kSigmoid>,
      activate_rows<Kind::kSwish>,       activate_rows<Kind::kTanh>,      activate_rows<Kind::kGeluErf>,
      activate_rows<Kind::kGeluTanh>,    activate_rows<Kind::kExp>};
  kByKind[static_cast<int>(epilogue.activation.kind)](x, y, rows, columns, stride, epilogue);
}
