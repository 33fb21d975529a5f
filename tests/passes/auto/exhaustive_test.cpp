// Compares the search with one that tries everything, and shares only the rules and the cost model with it.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "ir/text.h"
#include "passes/auto/find_plan.h"
#include "passes/spmd/distribution_table.h"

namespace pirogue {
namespace {

// Programs of matrices, in which values have several readers and dims do not divide evenly.
class RandomProgram {
 public:
  explicit RandomProgram(uint64_t seed) : random_(seed) {}

  Problem make() {
    const Strings meshes = {"p = 2", "p = 3", "p = 4", "p = 8", "p = 2, q = 2", "p = 2, q = 3"};
    const size_t mesh = below(meshes.size());
    rows_ = size();
    columns_ = size();
    add(fmt::format("data() {{name = \"x\"}} : f32[{}, {}]", rows_, columns_), rows_, columns_);
    for (size_t count = mesh < 4 ? 4 + below(3) : 3; count > 0; --count) add_op();
    for (const Matrix& matrix : matrices_) {
      if (!matrix.is_read) text_ += fmt::format("fetch({0}) {{name = \"{0}\"}}\n", matrix.name);
    }
    const auto around = [&](double middle) {
      return middle * std::pow(2.0, static_cast<double>(below(7)) - 3);
    };
    Problem problem{
        parse_module(fmt::format("mesh @m = [{}]\nprogram {{\n{}}}", meshes[mesh], text_), "random.pir")};
    problem.cluster.flops = around(40e9);
    problem.cluster.io_bandwidth = around(12e9);
    problem.cluster.link = {around(5e9), around(2e-6)};
    return problem;
  }

 private:
  struct Matrix {
    std::string name;
    int64_t rows;
    int64_t columns;
    bool is_read = false;
  };

  size_t below(size_t count) { return random_() % count; }
  int64_t size() { return std::vector<int64_t>{1, 6, 16, 50, 128, 255, 512, 1024}[below(8)]; }

  void add(const std::string& op, int64_t rows, int64_t columns) {
    matrices_.push_back({fmt::format("%v{}", matrices_.size()), rows, columns});
    text_ += fmt::format("{} = {}\n", matrices_.back().name, op);
  }

  std::string weight(const Shape& shape) {
    const std::string name = fmt::format("w{}", matrices_.size());
    text_ += fmt::format("%{0} = parameter() {{name = \"{0}\"}} : f32{1}\n", name, shape_string(shape));
    return "%" + name;
  }

  // One with as many columns as the op's first operand, and with `same_rows` as many rows.
  Matrix partner(bool same_rows) {
    while (true) {
      Matrix& matrix = matrices_[below(matrices_.size())];
      if (matrix.columns != columns_ || (same_rows && matrix.rows != rows_)) continue;
      matrix.is_read = true;
      return matrix;
    }
  }

  void add_op() {
    Matrix& first = matrices_[below(3) > 0 ? matrices_.size() - 1 : below(matrices_.size())];
    first.is_read = true;
    const std::string x = first.name;
    rows_ = first.rows;
    columns_ = first.columns;
    const size_t kind = below(13);
    const size_t axis = below(2);
    if (kind < 3) {
      const int64_t columns = kind == 0 ? columns_ : size();
      add(fmt::format("matmul({}, {})", x, weight({columns_, columns})), rows_, columns);
    } else if (kind == 3) {
      const Matrix y = partner(false);
      add(fmt::format("matmul({}, {}) {{transpose_y = true}}", x, y.name), rows_, y.rows);
    } else if (kind < 6) {
      add(fmt::format("{}({}, {})", kind == 4 ? "add" : "multiply", x, partner(true).name), rows_, columns_);
    } else if (kind == 6) {
      add(fmt::format("sum({}) {{axis = [{}], keepdim = true}}", x, axis), axis == 0 ? 1 : rows_,
          axis == 1 ? 1 : columns_);
    } else if (kind == 7) {
      add(fmt::format("transpose({}) {{perm = [1, 0]}}", x), columns_, rows_);
    } else if (kind == 8) {
      add(fmt::format("reshape({}) {{shape = [{}, {}]}}", x, columns_, rows_), columns_, rows_);
    } else {
      const Strings ops = {"relu({})", "softmax({}) {{axis = {}}}", "roll({}) {{shifts = [2], axis = [{}]}}",
                           "cumsum({}) {{axis = {}}}"};
      add(fmt::format(fmt::runtime(ops[kind - 9]), x, axis), rows_, columns_);
    }
  }

  std::mt19937_64 random_;
  std::string text_;
  std::vector<Matrix> matrices_;
  int64_t rows_ = 0;  // of the first operand of the op being added
  int64_t columns_ = 0;
};

// Tries every strategy of every op, and every sharding of the inputs and outputs. A weight is whole, since
// any part of it is then free. A value's readers may take it from each other, in the best order.
class Exhaustive {
 public:
  Exhaustive(const Module& module, const Cluster& cluster)
      : module_(module), model_(module, cluster), table_(module), distributions_(module.values.size()) {
    for (const Op& op : module.body.ops) {
      if (op.name != "parameter") steps_.push_back({&op, ways_of(op)});
      for (const ValueId id : op.operands) last_step_[id] = steps_.size() - 1;
    }
    least_from_.resize(steps_.size() + 1);
    for (size_t at = steps_.size(); at-- > 0;)
      least_from_[at] = least_from_[at + 1] + steps_[at].ways[0].seconds;
  }

  double least_seconds() {
    descend(0, 0);
    return best_;
  }

  std::string best_text() const {
    std::string text;
    for (size_t id = 0; id < best_distributions_.size(); ++id) {
      text += "%" + module_.values[id].name;
      for (const DistributionId distribution : best_distributions_[id])
        text += " " + dims_string(table_.sharding(distribution)) +
                (table_[distribution].has_windows() ? " window" : "");
      text += "\n";
    }
    return text;
  }

 private:
  struct Way {
    std::vector<DistributionId> operands;
    DistributionId result;
    double seconds;
  };
  struct Step {
    const Op* op;
    std::vector<Way> ways;  // the quickest first
  };

  // Each axis goes to a factor, or to the partial value of a linear set, or nowhere.
  std::vector<Placement> placements(const Signature& op, const Rule& rule) const {
    const MeshRef& mesh = module_.meshes[0];
    const int places = static_cast<int>(rule.factors.size()) + 2;
    std::vector<Placement> found;
    for (int code = 0; code < (mesh->axes().size() == 1 ? places : places * places); ++code) {
      Strategy strategy{mesh, std::vector<Axes>(rule.factors.size())};
      bool is_allowed = true;
      for (int axis = 0; axis < std::ssize(mesh->axes()); ++axis) {
        const int where = (axis == 0 ? code % places : code / places) - 2;
        if (where == -1) strategy.through.push_back(axis);
        if (where >= 0) strategy.splits[where].push_back(axis);
        is_allowed &= where < 0 || can_split(rule.factors[where]);
      }
      for (size_t set = 0; is_allowed && set < (strategy.through.empty() ? 1 : rule.linear.size()); ++set) {
        strategy.linear_set = static_cast<int>(set);
        for (int order = 0; order < (code % places == code / places ? 2 : 1); ++order) {
          if (const std::optional<Placement> placement = place(op, rule, strategy))
            found.push_back(*placement);
          for (Axes& axes : strategy.splits) std::reverse(axes.begin(), axes.end());
        }
      }
    }
    return found;
  }

  void add_port_ways(const Op& op, std::vector<Way>& ways) {
    const Type& type = module_.type(op.name == "data" ? op.results[0] : op.operands[0]);
    const Signature copy{.operands = {type}, .results = {type}};
    Rule rule = Rule::elementwise(copy);
    if (op.name == "fetch") rule.linear = {{0}};
    for (const Placement& placement : placements(copy, rule)) {
      const Sharding& sharding = placement.results[0];
      const DistributionId distribution = table_.id_of({sharding});
      ways.push_back(op.name == "data"
                         ? Way{{}, distribution, model_.feed_seconds(type, sharding)}
                         : Way{{distribution}, kNoDistribution, model_.fetch_seconds(type, sharding)});
    }
  }

  void add_ways(const Op& op, bool by_alternative, std::vector<Way>& ways) {
    const Signature signature = signature_of(module_, op);
    const Rule rule = rule_of(signature);
    if (by_alternative && !rule.alternative) return;
    for (Placement& placement : placements(signature, by_alternative ? *rule.alternative : rule)) {
      placement.strategy.by_alternative = by_alternative;
      const auto add = [&] {
        Way way{{},
                table_.id_of({placement.results[0]}),
                placement_seconds(model_, op, signature, rule, placement)};
        for (const Distribution& distribution : placement.operands)
          way.operands.push_back(table_.id_of(distribution));
        ways.push_back(way);
      };
      const bool has_windows = placement.operands[0].has_windows();
      if (by_alternative && !has_windows) continue;
      add();
      // Along whole dims the op can also cut its window for itself.
      if (!has_windows || by_alternative || placement.strategy.splits_a(FactorKind::Windowed, rule)) continue;
      placement.operands[0].windows.clear();
      add();
    }
  }

  std::vector<Way> ways_of(const Op& op) {
    std::vector<Way> ways;
    if (op.def->is_structural()) {
      add_port_ways(op, ways);
    } else {
      add_ways(op, false, ways);
      add_ways(op, true, ways);
    }
    std::stable_sort(ways.begin(), ways.end(),
                     [](const Way& a, const Way& b) { return a.seconds < b.seconds; });
    return ways;
  }

  double trip(ValueId value, DistributionId from, DistributionId to) {
    if (from == to) return 0;
    if (table_[from].has_windows()) return HUGE_VAL;
    const auto [entry, is_new] = trips_.try_emplace((int64_t{value} << 20 | from) << 20 | to);
    if (!is_new) return entry->second;
    const Type& type = module_.type(value);
    Sharding at = table_.sharding(from);
    for (const Sharding& stop : table_.route(value, from, to).stops)
      entry->second += model_.move_time(type.dtype, {type.shape, std::exchange(at, stop), {stop}}).seconds;
    return entry->second += model_.move_time(type.dtype, {type.shape, at, table_[to]}).seconds;
  }

  double moves(ValueId value) {
    if (distributions_[value].size() == 2)
      return trip(value, distributions_[value][0], distributions_[value][1]);
    std::vector<DistributionId> distributions = distributions_[value];
    std::sort(distributions.begin() + 1, distributions.end());
    double least = HUGE_VAL;
    do {
      double seconds = 0;
      for (size_t to = 1; to < distributions.size(); ++to) {
        double nearest = HUGE_VAL;
        for (size_t from = 0; from < to; ++from)
          nearest = std::min(nearest, trip(value, distributions[from], distributions[to]));
        seconds += nearest;
      }
      least = std::min(least, seconds);
    } while (std::next_permutation(distributions.begin() + 1, distributions.end()));
    return least;
  }

  // It leaves out only what cannot win: no step takes less than its quickest way.
  void descend(size_t at, double seconds) {
    if (at == steps_.size()) {
      if (seconds < best_) std::tie(best_, best_distributions_) = std::tie(seconds, distributions_);
      return;
    }
    const Op& op = *steps_[at].op;
    for (const Way& way : steps_[at].ways) {
      double total = seconds + way.seconds;
      if (total + least_from_[at + 1] >= best_) return;
      for (size_t i = 0; i < op.operands.size(); ++i)
        distributions_[op.operands[i]].push_back(way.operands[i]);
      for (size_t i = 0; i < op.operands.size(); ++i) {
        const ValueId id = op.operands[i];
        if (last_step_[id] == at && !model_.is_loaded(id) && (i == 0 || id != op.operands[0]))
          total += moves(id);
      }
      if (!op.results.empty()) distributions_[op.results[0]] = {way.result};
      descend(at + 1, total);
      for (const ValueId id : op.operands) distributions_[id].pop_back();
    }
  }

  const Module& module_;
  CostModel model_;
  DistributionTable table_;
  std::vector<Step> steps_;
  std::vector<double> least_from_;
  std::unordered_map<ValueId, size_t> last_step_;
  std::unordered_map<int64_t, double> trips_;
  std::vector<std::vector<DistributionId>>
      distributions_;  // by value: as it is given, then as each reader needs it
  std::vector<std::vector<DistributionId>> best_distributions_;
  double best_ = HUGE_VAL;
};

TEST(AutoPlan, IsWithinTwoPercentOfAnExhaustiveSearch) {
  const char* wanted = std::getenv("PIROGUE_TEST_PROGRAMS");
  const int programs = wanted != nullptr ? std::stoi(wanted) : PIROGUE_SLOW_BUILD ? 20 : 60;
  int with_moves = 0;
  double worst = 0;
  for (int seed = 0; seed < programs; ++seed) {
    const Problem problem = RandomProgram(seed).make();
    const Module specialized = problem.specialized();
    Exhaustive exhaustive(specialized, problem.cluster);
    const double least = exhaustive.least_seconds();
    const FoundPlan found = find_plan(problem);
    const double ratio = found.outcome.prediction.seconds() / least;
    // Much less would mean that the other search has missed something.
    EXPECT_NEAR(ratio, 1, 0.02) << "seed " << seed << "\n"
                                << exhaustive.best_text() << found.text
                                << print_module(problem.sharded(found.annotations));
    with_moves += found.outcome.prediction.move_seconds > 0 ? 1 : 0;
    worst = std::max(worst, ratio);
  }
  fmt::print("{} programs, {} with moves; the worst plan takes {:.4f} times the least\n", programs,
             with_moves, worst);
  EXPECT_GT(with_moves, programs / 5);
}

}  // namespace
}  // namespace pirogue
