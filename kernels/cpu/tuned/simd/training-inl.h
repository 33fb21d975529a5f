// The loops that only training needs.

// A moment that no gradient renews decays into denormals, which are slow.
HWY_INLINE Vec without_denormals(Vec x) { return if_less(absolute(x), splat(0x1p-126F), splat(0), x); }

HWY_FLATTEN void optimizer_step(const OptimizerStep& given, Range elements) {
  const OptimizerStep step = given;  // so that no store could change it
  const Vec beta1 = splat(static_cast<float>(step.beta1)), beta2 = splat(static_cast<float>(step.beta2));
  const Vec share1 = splat(static_cast<float>(1 - step.beta1)),
            share2 = splat(static_cast<float>(1 - step.beta2));
  for_each_vector(elements.size(), [&](int64_t index, int64_t lanes) {
    const int64_t at = elements.begin + index;
    const Vec parameter = load_up_to(step.from[0] + at, lanes);
    Vec g = load_up_to(step.gradient + at, lanes) * splat(step.gradient_scale);
    if (step.decay != 0) g = multiply_add(parameter, splat(step.decay), g);
    Vec direction = g;
    if (step.from[2] != nullptr) {
      const Vec first =
          without_denormals(multiply_add(load_up_to(step.from[1] + at, lanes), beta1, g * share1));
      const Vec second =
          without_denormals(multiply_add(load_up_to(step.from[2] + at, lanes), beta2, g * g * share2));
      store_up_to(first, step.to[1] + at, lanes);
      store_up_to(second, step.to[2] + at, lanes);
      direction = first / (square_root(second) + splat(step.epsilon));
    } else if (step.from[1] != nullptr) {
      const Vec velocity = without_denormals(multiply_add(load_up_to(step.from[1] + at, lanes), beta1, g));
      store_up_to(velocity, step.to[1] + at, lanes);
      direction = step.nesterov ? multiply_add(velocity, beta1, g) : velocity;
    }
    store_up_to(multiply_add(direction, splat(-step.rate), parameter * splat(step.kept)), step.to[0] + at,
                lanes);
  });
}

HWY_FLATTEN void add_column_products(MatrixView a, MatrixView b, int64_t rows, int64_t columns, float* sums) {
  for_each_vector(columns, [&](int64_t at, int64_t lanes) {
    Vec sum = splat(0);
    for (int64_t row = 0; row < rows; ++row)
      sum = multiply_add(load_up_to(a.data + row * a.row_stride + at, lanes),
                         load_up_to(b.data + row * b.row_stride + at, lanes), sum);
    store_up_to(load_up_to(sums + at, lanes) + sum, sums + at, lanes);
  });
}
