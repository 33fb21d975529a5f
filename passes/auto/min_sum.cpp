#include "passes/auto/min_sum.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

namespace pirogue {
namespace {

using Table = MinSum::Table;

// Sums that differ by less are equal but for rounding.
constexpr double kTie = 1e-12;

int index_of(const std::vector<int>& items, int item) {
  return static_cast<int>(std::find(items.begin(), items.end(), item) - items.begin());
}

// A term as rows over the variable that is eliminated.
struct Rows {
  Table entries;
  std::vector<std::pair<int, int64_t>> strides;  // for each other variable, by its place in the result
};

// The least of a[i] + b[i]. This is where a search spends its time.
double least_sum(const double* a, const double* b, int count) {
  double even = std::numeric_limits<double>::infinity();
  double odd = a[count - 1] + b[count - 1];
  for (int i = 0; i + 1 < count; i += 2) {
    even = std::min(even, a[i] + b[i]);
    odd = std::min(odd, a[i + 1] + b[i + 1]);
  }
  return std::min(even, odd);
}

// Fills a result in row-major order. A term's row is added as soon as all its variables have values.
class Minimiser {
 public:
  Minimiser(std::vector<int> sizes, int width)
      : sizes_(std::move(sizes)),
        width_(width),
        rows_(sizes_.size() + 1),
        sums_(sizes_.size() + 2, Table(width)),
        values_(sizes_.size()) {}

  void add(Rows rows) {
    int depth = 0;
    for (const auto& stride : rows.strides) depth = std::max(depth, stride.first + 1);
    rows_[depth].push_back(std::move(rows));
  }

  Table run() {
    descend(0, sums_.back().data());
    return std::move(result_);
  }

 private:
  const double* row_of(const Rows& rows) const {
    const double* row = rows.entries.data();
    for (const auto& [place, stride] : rows.strides) row += values_[place] * stride;
    return row;
  }

  void descend(size_t depth, const double* sum) {
    const bool is_last = depth == sizes_.size();
    const std::vector<Rows>& ready = rows_[depth];
    for (size_t term = is_last ? 1 : 0; term < ready.size(); ++term) {
      const double* row = row_of(ready[term]);
      double* next = sums_[depth].data();
      for (int i = 0; i < width_; ++i) next[i] = sum[i] + row[i];
      sum = next;
    }
    if (is_last) return result_.push_back(least_sum(sum, row_of(ready[0]), width_));
    for (values_[depth] = 0; values_[depth] < sizes_[depth]; ++values_[depth]) descend(depth + 1, sum);
  }

  std::vector<int> sizes_;  // of the result's variables
  int width_;
  std::vector<std::vector<Rows>> rows_;  // by how many of the result's variables they wait for
  std::vector<Table> sums_;              // by depth; the last is zeros
  std::vector<int> values_;
  Table result_;
};

// `table` as [outer][width][inner] becomes [outer][inner][width].
Table with_innermost(const Table& table, size_t width, size_t inner) {
  if (inner == 1) return table;
  Table moved(table.size());
  for (size_t start = 0; start < table.size(); start += width * inner) {
    for (size_t i = 0; i < width; ++i) {
      for (size_t j = 0; j < inner; ++j) moved[start + j * width + i] = table[start + i * inner + j];
    }
  }
  return moved;
}

}  // namespace

MinSum::MinSum(std::vector<int> sizes, double most_work) : sizes_(std::move(sizes)), most_work_(most_work) {
  for (int variable = 0; variable < static_cast<int>(sizes_.size()); ++variable)
    terms_.push_back({{variable}});
}

MinSum::TableId MinSum::add_table(Table table) {
  tables_.push_back(std::move(table));
  given_tables_ = tables_.size();
  return static_cast<TableId>(tables_.size()) - 1;
}

void MinSum::add_term(std::vector<int> variables, TableId table) {
  // A variable with one value ties nothing together.
  std::erase_if(variables, [&](int variable) { return sizes_[variable] == 1; });
  terms_.push_back({std::move(variables), table});
}

double MinSum::combinations(const std::vector<int>& variables) const {
  double count = 1;
  for (const int variable : variables) count *= sizes_[variable];
  return count;
}

// In the order in which they first appear, which is the same in every layer.
std::vector<int> MinSum::variables_of(const std::vector<int>& terms) const {
  std::vector<int> variables;
  for (const int term : terms) {
    for (const int variable : terms_[term].variables) {
      if (index_of(variables, variable) == std::ssize(variables)) variables.push_back(variable);
    }
  }
  return variables;
}

std::vector<std::vector<int>> MinSum::affordable_groups(std::vector<int> terms) const {
  if (combinations(variables_of(terms)) <= most_work_) return {terms};
  std::stable_sort(terms.begin(), terms.end(), [&](int a, int b) {
    return combinations(terms_[a].variables) > combinations(terms_[b].variables);
  });
  std::vector<std::vector<int>> groups;
  for (const int term : terms) {
    const auto has_room = [&](std::vector<int> group) {
      const double before = combinations(variables_of(group));
      group.push_back(term);
      return combinations(variables_of(group)) <= std::max(most_work_, before);
    };
    const auto group = std::find_if(groups.begin(), groups.end(), has_room);
    (group == groups.end() ? groups.emplace_back() : *group).push_back(term);
  }
  return groups;
}

void MinSum::add_elimination(int variable, std::vector<int> terms, std::map<std::vector<int>, int>& forms) {
  std::vector<int> others = variables_of(terms);
  std::erase(others, variable);
  std::vector<int> form;
  for (const int term : terms) {
    for (const int member : terms_[term].variables)
      form.insert(form.end(), {index_of(others, member), sizes_[member]});
    form.push_back(-1);
  }
  const int form_id = forms.try_emplace(std::move(form), static_cast<int>(forms.size())).first->second;
  eliminations_.push_back({variable, std::move(terms), static_cast<int>(terms_.size()), form_id});
  terms_.push_back({std::move(others)});
}

// Takes the variables that leave the smallest tables, all that tie at once. So the layers go in step, and
// meet the same tables; one by one, the first layer's result would run ahead and make every later table new.
void MinSum::plan() {
  std::vector<std::vector<int>> terms_by_variable(sizes_.size());
  for (int term = 0; term < static_cast<int>(terms_.size()); ++term) {
    for (const int variable : terms_[term].variables) terms_by_variable[variable].push_back(term);
  }
  std::vector<double> leaves(sizes_.size());
  std::set<std::pair<double, int>> queue;
  const auto enqueue = [&](int variable) {
    queue.erase({leaves[variable], variable});
    leaves[variable] = combinations(variables_of(terms_by_variable[variable])) / sizes_[variable];
    queue.emplace(leaves[variable], variable);
  };
  for (int variable = 0; variable < static_cast<int>(sizes_.size()); ++variable) enqueue(variable);
  std::map<std::vector<int>, int> forms;
  const auto take = [&](int variable) {
    const std::vector<int> terms = terms_by_variable[variable];
    for (const int term : terms) {
      for (const int member : terms_[term].variables) std::erase(terms_by_variable[member], term);
    }
    for (std::vector<int>& group : affordable_groups(terms)) {
      add_elimination(variable, std::move(group), forms);
      for (const int member : terms_.back().variables)
        terms_by_variable[member].push_back(eliminations_.back().result);
    }
  };
  while (!queue.empty()) {
    std::set<int> changed;
    for (const double least = queue.begin()->first; !queue.empty() && queue.begin()->first == least;) {
      const int variable = queue.extract(queue.begin()).value().second;
      if (changed.contains(variable)) continue;
      for (const int neighbour : variables_of(terms_by_variable[variable])) {
        if (neighbour != variable) changed.insert(neighbour);
      }
      take(variable);
    }
    for (const int variable : changed) enqueue(variable);
  }
}

Table MinSum::eliminate(const Elimination& elimination) const {
  const std::vector<int>& others = terms_[elimination.result].variables;
  const int width = sizes_[elimination.variable];
  std::vector<int> sizes;
  for (const int variable : others) sizes.push_back(sizes_[variable]);
  Minimiser minimiser(std::move(sizes), width);
  for (const int index : elimination.terms) {
    const Term& term = terms_[index];
    Rows rows;
    int64_t stride = width;
    for (auto variable = term.variables.rbegin(); variable != term.variables.rend(); ++variable) {
      if (*variable == elimination.variable) {
        rows.entries = with_innermost(tables_[term.table], width, stride / width);
        continue;
      }
      rows.strides.emplace_back(index_of(others, *variable), stride);
      stride *= sizes_[*variable];
    }
    minimiser.add(std::move(rows));
  }
  // Only differences matter, and small numbers keep them exact.
  Table result = minimiser.run();
  const double least = *std::min_element(result.begin(), result.end());
  for (double& entry : result) entry -= least;
  return result;
}

// Adds what the term comes to for each value of `variable`, given the values of the others.
void MinSum::add_row(const Term& term, int variable, const std::vector<int>& values, Table& sums) const {
  int64_t start = 0;
  int64_t step = 0;
  for (const int member : term.variables) {
    start = start * sizes_[member] + (member == variable ? 0 : values[member]);
    step = member == variable ? 1 : step * sizes_[member];
  }
  const Table& table = tables_[term.table];
  for (int64_t value = 0; value < std::ssize(sums); ++value) sums[value] += table[start + value * step];
}

std::vector<int> MinSum::solve(const std::vector<Table>& costs) {
  if (eliminations_.empty()) plan();
  const auto next_id = [&] { return static_cast<TableId>(tables_.size()); };
  for (size_t variable = 0; variable < sizes_.size(); ++variable) {
    const auto [known, is_new] = known_costs_.try_emplace(costs[variable], next_id());
    if (is_new) tables_.push_back(costs[variable]);
    terms_[variable].table = known->second;
  }
  for (const Elimination& elimination : eliminations_) {
    std::vector<int> key = {elimination.form};
    for (const int term : elimination.terms) key.push_back(terms_[term].table);
    const auto [known, is_new] = known_results_.try_emplace(std::move(key), next_id());
    if (is_new) tables_.push_back(eliminate(elimination));
    terms_[elimination.result].table = known->second;
  }

  std::vector<int> values(sizes_.size());
  for (auto at = eliminations_.rbegin(); at != eliminations_.rend();) {
    const int variable = at->variable;
    Table sums(sizes_[variable]);
    for (; at != eliminations_.rend() && at->variable == variable; ++at) {
      for (const int term : at->terms) add_row(terms_[term], variable, values, sums);
    }
    const double least = *std::min_element(sums.begin(), sums.end());
    while (sums[values[variable]] > least + kTie * std::abs(least)) ++values[variable];
  }
  return values;
}

void MinSum::forget() {
  tables_.resize(given_tables_);
  known_costs_.clear();
  known_results_.clear();
}

}  // namespace pirogue
