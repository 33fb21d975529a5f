#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <vector>

namespace pirogue {

// Minimises a sum of terms, each a table over a few variables with a few values each.
//
// It eliminates the variables one by one, which is exact, and takes time in proportion to the largest table
// on the way. Where one would grow too large its terms are eliminated in groups, and the answer may then fall
// short of the least. An elimination whose tables have been met before is not done again, so the layers that
// a model repeats cost next to nothing.
class MinSum {
 public:
  using Table = std::vector<double>;  // row-major over its term's variables
  using TableId = int;

  // `sizes` has the number of values of each variable. One elimination visits at most `most_work`
  // combinations, unless a single term has more.
  MinSum(std::vector<int> sizes, double most_work);

  // These come before the first `solve`. The variables of a term differ.
  TableId add_table(Table table);
  void add_term(std::vector<int> variables, TableId table);

  // The values at which the terms plus each variable's own `costs` are least. Ties go to low values.
  std::vector<int> solve(const std::vector<Table>& costs);
  // Frees what `solve` has kept for later calls.
  void forget();

 private:
  struct Term {
    std::vector<int> variables;
    TableId table = -1;
  };
  // Replaces `terms` with the term `result`: their least sum over the variable.
  struct Elimination {
    int variable;
    std::vector<int> terms;
    int result;
    int form;  // the same for eliminations that differ only in their tables and in the names of variables
  };

  double combinations(const std::vector<int>& variables) const;
  std::vector<int> variables_of(const std::vector<int>& terms) const;
  std::vector<std::vector<int>> affordable_groups(std::vector<int> terms) const;
  void add_elimination(int variable, std::vector<int> terms, std::map<std::vector<int>, int>& forms);
  void plan();
  Table eliminate(const Elimination& elimination) const;
  void add_row(const Term& term, int variable, const std::vector<int>& values, Table& sums) const;

  std::vector<int> sizes_;
  double most_work_;
  std::deque<Table> tables_;
  size_t given_tables_ = 0;
  std::vector<Term> terms_;  // first each variable's own costs
  std::vector<Elimination> eliminations_;
  std::map<Table, TableId> known_costs_;
  std::map<std::vector<int>, TableId> known_results_;  // by form and tables
};

}  // namespace pirogue
