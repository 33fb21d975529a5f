// The elementwise ops that give bool, and `where`.

#include "kernels/cuda/walk.cuh"

namespace pirogue::cuda {
namespace {

// Calls `visit` with a function of x and y that does `op`.
template <class T, class Visit>
__device__ __forceinline__ void with_test(ScalarOp op, const Visit& visit) {
#define PIROGUE_UNARY(name, formula) \
  case ScalarOp::name:               \
    return visit([](T x, T /*y*/) { return scalar::name##_op::apply(x, x, x); });
#define PIROGUE_BINARY(name, formula) \
  case ScalarOp::name:                \
    return visit([](T x, T y) { return scalar::name##_op::apply(x, y); });
  // clang-format off
  if constexpr (std::is_arithmetic_v<T>) {
    switch (op) { PIROGUE_UNARY_TESTS(PIROGUE_UNARY) PIROGUE_ORDER_TESTS(PIROGUE_BINARY) default: break; }
  }
  switch (op) { PIROGUE_UNARY(logical_not, ) PIROGUE_BINARY_TESTS(PIROGUE_BINARY) default: break; }
  // clang-format on
}

template <int kWidth>
constexpr int kItemsEach = kWidth > 1 ? 2 : 4;

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlock) test_items(const __grid_constant__ Walk walk, ScalarOp op) {
  constexpr int kCount = kItemsEach<kWidth>;
  const WalkItems<kCount, 2> items(walk);
  if (items.count == 0) return;
  Bits<sizeof(T) * kWidth> x[kCount] = {};
  Bits<sizeof(T) * kWidth> y[kCount] = {};
  items.template load_whole<T, kWidth>(walk, 0, x);
  if (walk.operand_count > 1) items.template load_whole<T, kWidth>(walk, 1, y);
  items.template load_repeated<T, kWidth>(walk, 0, x);
  if (walk.operand_count > 1) items.template load_repeated<T, kWidth>(walk, 1, y);

  Packet<uint8_t, kWidth> flags[kCount] = {};
  with_test<Wide<T>>(op, [&](auto test) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
#pragma unroll
      for (int j = 0; j < kWidth; ++j)
        flags[i][j] =
            test(widen(packet_of<T, kWidth>(x[i])[j]), widen(packet_of<T, kWidth>(y[i])[j])) ? 1 : 0;
    }
  });
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (i < items.count) store_packet(static_cast<uint8_t*>(walk.result) + items.item(i) * kWidth, flags[i]);
  }
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kBlock) choose_items(const __grid_constant__ Walk walk) {
  constexpr int kCount = kItemsEach<kWidth>;
  const WalkItems<kCount, 3> items(walk);
  if (items.count == 0) return;
  Bits<kWidth> conditions[kCount] = {};
  Bits<sizeof(T) * kWidth> x[kCount] = {};
  Bits<sizeof(T) * kWidth> y[kCount] = {};
  items.template load_whole<uint8_t, kWidth>(walk, 0, conditions);
  items.template load_whole<T, kWidth>(walk, 1, x);
  items.template load_whole<T, kWidth>(walk, 2, y);
  items.template load_repeated<uint8_t, kWidth>(walk, 0, conditions);
  items.template load_repeated<T, kWidth>(walk, 1, x);
  items.template load_repeated<T, kWidth>(walk, 2, y);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    Packet<T, kWidth> chosen = packet_of<T, kWidth>(y[i]);
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      if (packet_of<uint8_t, kWidth>(conditions[i])[j] != 0) chosen[j] = packet_of<T, kWidth>(x[i])[j];
    }
    if (i < items.count) store_packet(static_cast<T*>(walk.result) + items.item(i) * kWidth, chosen);
  }
}

template <int kWidth>
Grid grid_for(const Walk& walk) {
  return WalkItems<kItemsEach<kWidth>, 1>::grid_for(walk);
}

}  // namespace

template <class T>
void launch_test(const Walk& walk, ScalarOp op, cudaStream_t stream) {
  constexpr int kWidth = kPacketSize<T>;
  if (walk.packed) return launch(test_items<T, kWidth>, grid_for<kWidth>(walk), stream, walk, op);
  launch(test_items<T, 1>, grid_for<1>(walk), stream, walk, op);
}

#define PIROGUE_INSTANTIATE(T) template decltype(launch_test<T>) launch_test<T>;
PIROGUE_FOR_FLOATS(PIROGUE_INSTANTIATE)
PIROGUE_INSTANTIATE(int64_t)
PIROGUE_INSTANTIATE(uint8_t)
PIROGUE_INSTANTIATE(C128)
#undef PIROGUE_UNARY
#undef PIROGUE_BINARY
#undef PIROGUE_INSTANTIATE

void launch_where(const Walk& walk, int64_t element_bytes, cudaStream_t stream) {
  with_bits(element_bytes, [&]<class T>(T) {
    constexpr int kWidth = kPacketSize<T>;
    if (walk.packed) return launch(choose_items<T, kWidth>, grid_for<kWidth>(walk), stream, walk);
    launch(choose_items<T, 1>, grid_for<1>(walk), stream, walk);
  });
}

}  // namespace pirogue::cuda
