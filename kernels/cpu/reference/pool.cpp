// Pooling, in either layout.

#include <cmath>

#include "ir/ops/sliding.h"
#include "kernels/kernel.h"

namespace pirogue::cpu {
namespace {

struct Pooling {
  PoolGeometry geometry;
  std::vector<PoolCell> cells[2];
  bool with_index = false;
  // If the input is a part of the plane, what each of its rows and columns adds to a place in the whole.
  Ints row_places;
  Ints column_places;

  int64_t place_of(int64_t pixel) const {
    if (pixel < 0 || row_places.empty()) return pixel;
    return row_places[pixel / geometry.input.width] + column_places[pixel % geometry.input.width];
  }

  // Calls `visit(pixel)` for the inputs of a window, in row-major order.
  template <class Visit>
  void for_each_pixel(const PoolCell& rows, const PoolCell& columns, const Visit& visit) const {
    if (columns.inputs.size() == 0) return;  // however many rows there are
    for (int64_t y = rows.inputs.begin; y < rows.inputs.end; ++y) {
      for (int64_t x = columns.inputs.begin; x < columns.inputs.end; ++x) visit(y * geometry.input.width + x);
    }
  }

  template <class T>
  T average(const T* plane, const PoolCell& rows, const PoolCell& columns) const {
    const int64_t stride = geometry.input.pixel_stride();
    double sum = 0;
    for_each_pixel(rows, columns, [&](int64_t pixel) { sum += plane[pixel * stride]; });
    const int64_t divisor = rows.divisor * columns.divisor;
    return static_cast<T>(divisor == 0 ? 0 : sum / static_cast<double>(divisor));
  }

  // A window of padding alone gives what Paddle starts from: the lowest f32, at -1.
  template <class T>
  std::pair<T, int64_t> maximum(const T* plane, const PoolCell& rows, const PoolCell& columns) const {
    const int64_t stride = geometry.input.pixel_stride();
    std::pair<T, int64_t> best{std::numeric_limits<float>::lowest(), -1};
    for_each_pixel(rows, columns, [&](int64_t pixel) {
      const T value = plane[pixel * stride];
      if (best.second < 0 || value > best.first || std::isnan(value)) best = {value, pixel};
    });
    return best;
  }

  template <class T>
  void run(const KernelArgs& args) const {
    const Image& input = geometry.input;
    const Image& output = geometry.output;
    args.pool.run(output.batch * output.height, [&](int64_t task, int) {
      const int64_t image = task / output.height;
      const int64_t y = task % output.height;
      for (int64_t channel = 0; channel < output.channels; ++channel) {
        const T* plane = args.in<T>(0) + image * input.batch_stride() + channel * input.channel_stride();
        for (int64_t x = 0; x < output.width; ++x) {
          const int64_t at = image * output.batch_stride() + channel * output.channel_stride() +
                             (y * output.width + x) * output.pixel_stride();
          if (!geometry.is_max) {
            args.out<T>()[at] = average(plane, cells[0][y], cells[1][x]);
            continue;
          }
          const auto [value, pixel] = maximum(plane, cells[0][y], cells[1][x]);
          args.out<T>()[at] = value;
          if (with_index) args.out<int32_t>(1)[at] = static_cast<int32_t>(place_of(pixel));
        }
      }
    });
  }
};

std::optional<Kernel> bind_pool(const Signature& op, int /*threads*/) {
  Pooling pooling{.geometry = pool_geometry(op), .with_index = op.results.size() > 1};
  if (pooling.with_index) {
    pooling.row_places = op.attrs.ints("row_places");
    pooling.column_places = op.attrs.ints("column_places");
  }
  for (int axis = 0; axis < 2; ++axis) {
    for (int64_t i = 0; i < pooling.geometry.axes[axis].output; ++i)
      pooling.cells[axis].push_back(pooling.geometry.cell(axis, i));
  }
  const DType dtype = op.result().dtype;
  if (dtype == DType::F32) return Kernel{[pooling](const KernelArgs& args) { pooling.run<float>(args); }};
  if (dtype == DType::F64) return Kernel{[pooling](const KernelArgs& args) { pooling.run<double>(args); }};
  return std::nullopt;
}

}  // namespace

void add_pool_kernels(KernelLibrary& library) {
  library.add("pool2d", bind_pool);
  library.add("max_pool2d_with_index", bind_pool);
}

}  // namespace pirogue::cpu
