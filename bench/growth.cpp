// Times programs that could grow faster than their work, at one size and at ten times that.

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <functional>

#include "pirogue/pirogue.h"
#include "tests/support/programs.h"

namespace pirogue {
namespace {

struct Workload {
  int ranks = 1;
  std::string ops;
  Tensor x;
};

struct GrowthCase {
  const char* name;
  const char* unit;
  int64_t size;
  std::function<Workload(int64_t size)> job;
};

Workload row_by_row(int64_t rows, const std::string& update) {
  const std::string type = fmt::format("f32[{}, 64]", rows);
  const std::string row = "%f = cast(%k) {dtype = \"f32\"}\n%row = expand(%f) {shape = [1, 64]}\n";
  return {1, loop_of(rows, "%x", type, row + update), Tensor(DType::F32, {rows, 64})};
}

Workload appending(int64_t items) {
  return {1,
          "%empty = create_array() {item_rank = 1}\n" +
              loop_of(items, "%empty", "list<f32[64]>", "%next = array_write(%v, %x, %k)"),
          Tensor(DType::F32, {64})};
}

Workload fan_out(int64_t readers) {
  std::string ops = "%split = reshard(%x) : @m[p, _]\n";
  std::string terms;
  for (int64_t i = 0; i < readers; ++i) {
    ops += fmt::format("%v{0} = scale(%split) {{scale = {0}.5}}\n", i);
    terms += fmt::format("{}%v{}", i == 0 ? "" : ", ", i);
  }
  return {2, ops + "%y = add_n(" + terms + ")", Tensor(DType::F32, {8, 8})};
}

// Its size is the multiplications of two matrix products.
Workload three_matrices(int64_t multiplications) {
  const int64_t side = std::llround(std::cbrt(static_cast<double>(multiplications) / 2));
  return {1, R"(%y = einsum(%x, %x, %x) {equation = "ij,kl,jk->il"})", Tensor(DType::F32, {side, side})};
}

Workload scan(int64_t ranks) {
  return {static_cast<int>(ranks), "%split = reshard(%x) : @m[p, _]\n%y = cumsum(%split) {axis = 0}",
          Tensor(DType::F32, {2048, 2048})};
}

// Processor time, from the text to the outputs: the least of three times.
double milliseconds(const Workload& job) {
  const std::string data = fmt::format("%x = data() {{name = \"x\"}} : {}[{}]\n", to_string(job.x.dtype()),
                                       fmt::join(job.x.shape(), ", "));
  double least = INFINITY;
  for (int round = 0; round < 3; ++round) {
    const std::clock_t start = std::clock();
    Session(Model(program_on(job.ranks, data + job.ops), {.threads = 1})).run({{"x", job.x}});
    least = std::min(least, 1000 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return least;
}

void time_growth() {
  const auto rows = [](const std::string& update) {
    return [=](int64_t size) { return row_by_row(size, update); };
  };
  const std::vector<GrowthCase> cases = {
      {"write_slice in a loop", "rows", 4000,
       rows("%at = reshape(%k) {shape = []}\n%next = write_slice(%v, %row, %at) {axis = 0}")},
      {"scatter in a loop", "rows", 4000, rows("%next = scatter(%v, %k, %row)")},
      {"set_value in a loop", "rows", 4000,
       rows("%end = increment(%k)\n%next = set_value_with_tensor(%v, %row) {axes = [0], starts = %k, ends = "
            "%end, steps = [1]}")},
      {"array_write in a loop", "items", 4000, appending},
      {"add in u8", "elements", 3000000,
       [](int64_t size) {
         return Workload{1, "%y = add(%x, %x)", Tensor(DType::U8, {size})};
       }},
      {"einsum of three matrices", "products", int64_t{2} * 256 * 256 * 256, three_matrices},
      {"one value's readers", "readers", 4000, fan_out},  // here only the smaller one fits in the last cache
      {"one value's readers", "readers", 15000, fan_out},
      {"cumsum of 16 MiB", "ranks", 25, scan}};
  fmt::print("{:26}{:>20}{:>10}{:>16}{:>8}\n", "case", "size", "ms", "ms at 10 times", "ratio");
  for (const auto& [name, unit, size, job] : cases) {
    const double small = milliseconds(job(size));
    const double large = milliseconds(job(10 * size));
    fmt::print("{:26}{:>20}{:10.1f}{:16.1f}{:8.1f}\n", name, fmt::format("{} {}", size, unit), small, large,
               large / small);
  }
}

}  // namespace
}  // namespace pirogue

int main() { pirogue::time_growth(); }
