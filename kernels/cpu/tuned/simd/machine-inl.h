// What goes to the machine's limits: stores that pass the cache, and multiply-adds with no loads.

void stream_lines(const void* from, int64_t lines, void* to) {
  constexpr int64_t kLineFloats = 16;
  for (int64_t at = 0; at < lines * kLineFloats; at += kLanes)
    store_streamed(load(static_cast<const float*>(from) + at), static_cast<float*>(to) + at);
}

int64_t saturate_multiply_add(float* kept) {
  constexpr int64_t kRounds = 100'000;
  constexpr int kChains = kRegisters * 3 / 4;
  const Vec factor = splat(*kept);
  Vec sums[kChains];
#pragma GCC unroll 24
  for (int chain = 0; chain < kChains; ++chain) sums[chain] = splat(static_cast<float>(chain));
  for (int64_t round = 0; round < kRounds; ++round) {
#pragma GCC unroll 24
    for (Vec& sum : sums) add_product(sum, factor, factor);
  }
  Vec total = splat(0);
#pragma GCC unroll 24
  for (const Vec& sum : sums) total = total + sum;
  *kept = sum_of_lanes(total);
  return kRounds * kChains * kLanes * 2;
}
