#include "passes/auto/round.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pirogue {
namespace {

// A value with more readers, such as a mask or a table of positions, would tie all layers to each other.
constexpr size_t kMostCoupledReaders = 8;

// The combinations that one elimination may visit. A small program can afford more.
constexpr size_t kFewNodes = 32;
constexpr double kMostWorkIfFew = 64e6;
constexpr double kMostWork = 32e6;
// The entries of a term's table, which must leave room for other variables beside it.
constexpr double kMostEntriesIfFew = 2e6;
constexpr double kMostEntries = 125e3;

std::vector<const Options*> options_by_node(ChoiceGraph& graph, const Axes& axes, const Picks& base) {
  std::vector<const Options*> options;
  for (size_t node = 0; node < graph.nodes().size(); ++node)
    options.push_back(&graph.options(graph.nodes()[node], axes, base.empty() ? nullptr : base[node]));
  return options;
}

std::vector<DistributionId> needs_of(const Flow& flow, const Picks& picks) {
  std::vector<DistributionId> needs;
  for (const Flow::End& reader : flow.readers) {
    const DistributionId need = picks[reader.node]->operands[reader.slot];
    if (std::find(needs.begin(), needs.end(), need) == needs.end()) needs.push_back(need);
  }
  return needs;
}

// How often a value is moved. What a loop reads from outside is moved before the loop.
double turns_of(const ChoiceGraph& graph, const Flow& flow) {
  const Node& producer = graph.nodes()[flow.producer.node];
  const bool is_carried = producer.op->is(OpKind::While) && flow.producer.slot == 0;
  return producer.turns * (is_carried ? assumed_turns(*producer.op) : 1);
}

// One end of a flow, with the distributions that its node's options give it.
struct Distinct {
  std::vector<DistributionId> distributions;
  std::vector<int> by_option;  // an index into them
  size_t variable = 0;
};

Distinct distinct_distributions(const Options& options, int slot, bool is_result) {
  Distinct distinct;
  for (const Option& option : options) {
    const DistributionId distribution = (is_result ? option.held : option.operands)[slot];
    const auto known = std::find(distinct.distributions.begin(), distinct.distributions.end(), distribution);
    distinct.by_option.push_back(static_cast<int>(known - distinct.distributions.begin()));
    if (known == distinct.distributions.end()) distinct.distributions.push_back(distribution);
  }
  return distinct;
}

}  // namespace

MemoryPrices::MemoryPrices(double price, const std::vector<double>& shares)
    : price_(price), shares_before_(shares.size() + 1) {
  std::partial_sum(shares.begin(), shares.end(), shares_before_.begin() + 1);
}

double MemoryPrices::over(Span span) const {
  if (span.last < span.first) return 0;
  // Rounded, so that layers that are alike get equal tables whatever the sums have lost.
  return price_ * static_cast<float>(shares_before_[span.last + 1] - shares_before_[span.first]);
}

double seconds_of(ChoiceGraph& graph, const Picks& picks) {
  double seconds = 0;
  for (const Option* pick : picks) seconds += pick->seconds;
  for (const Flow& flow : graph.flows()) {
    const DistributionId held = picks[flow.producer.node]->held[flow.producer.slot];
    seconds += turns_of(graph, flow) * graph.moves().seconds(flow.value, held, needs_of(flow, picks));
  }
  return seconds;
}

Round::Round(ChoiceGraph& graph, const Axes& axes, const Picks& base)
    : graph_(graph),
      options_(options_by_node(graph, axes, base)),
      most_work_(options_.size() <= kFewNodes ? kMostWorkIfFew : kMostWork),
      solver_(option_counts(), most_work_) {
  for (const Flow& flow : graph.flows()) add_terms(flow);
}

std::vector<int> Round::option_counts() const {
  std::vector<int> counts;
  for (const Options* options : options_) counts.push_back(static_cast<int>(options->size()));
  return counts;
}

std::vector<int> Round::nodes_at(const Flow& flow, Ends readers) const {
  std::vector<int> nodes = {flow.producer.node};
  for (const Flow::End& reader : readers) {
    if (std::find(nodes.begin(), nodes.end(), reader.node) == nodes.end()) nodes.push_back(reader.node);
  }
  return nodes;
}

// Readers share moves, so a flow is one term over all its ends. Where that table would be too large, each
// reader is charged what it adds to as many of the readers just before it as fit.
void Round::add_terms(const Flow& flow) {
  const Ends readers = flow.readers;
  if (readers.size() > kMostCoupledReaders && options_[flow.producer.node]->size() > 1)
    return widely_read_.push_back(&flow);
  const auto fits = [&](size_t first, size_t end) {
    double entries = 1;
    for (const int node : nodes_at(flow, readers.subspan(first, end - first)))
      entries *= static_cast<double>(options_[node]->size());
    const size_t most_readers = readers.size() > kMostCoupledReaders ? 1 : kMostCoupledReaders;
    return end - first <= most_readers &&
           entries <= (options_.size() <= kFewNodes ? kMostEntriesIfFew : kMostEntries);
  };
  for (size_t paid = 0; paid < readers.size();) {
    size_t first = paid;
    size_t end = paid + 1;
    while (first > 0 && fits(first - 1, end)) --first;
    while (end < readers.size() && fits(first, end + 1)) ++end;
    add_term(flow, readers.subspan(first, end - first), paid - first);
    paid = end;
  }
}

// The first `paid` of the readers are in an earlier term too.
void Round::add_term(const Flow& flow, Ends readers, size_t paid) {
  std::vector<int> nodes = nodes_at(flow, readers);
  std::vector<double> key = {turns_of(graph_, flow), static_cast<double>(paid),
                             static_cast<double>(flow.readers.size()),
                             graph_.model().is_loaded(flow.value) ? 1.0 : 0.0};
  const auto describe = [&](const Flow::End& end) {
    const int list =
        list_ids_.try_emplace(options_[end.node], static_cast<int>(list_ids_.size())).first->second;
    const auto variable = std::find(nodes.begin(), nodes.end(), end.node) - nodes.begin();
    key.insert(key.end(),
               {static_cast<double>(list), static_cast<double>(end.slot), static_cast<double>(variable)});
  };
  describe(flow.producer);
  for (const Flow::End& reader : readers) describe(reader);
  const auto [entry, is_new] = tables_.try_emplace(std::move(key));
  if (is_new) entry->second = solver_.add_table(moves_table(flow, readers, paid, nodes));
  solver_.add_term(std::move(nodes), entry->second);
}

MinSum::Table Round::moves_table(const Flow& flow, Ends readers, size_t paid, const std::vector<int>& nodes) {
  std::vector<Distinct> ends = {distinct_distributions(*options_[nodes[0]], flow.producer.slot, true)};
  for (const Flow::End& reader : readers) {
    ends.push_back(distinct_distributions(*options_[reader.node], reader.slot, false));
    ends.back().variable = std::find(nodes.begin(), nodes.end(), reader.node) - nodes.begin();
  }
  // Very many readers of a value that has no choice are taken to share one move.
  const double weight =
      turns_of(graph_, flow) /
      static_cast<double>(flow.readers.size() > kMostCoupledReaders ? flow.readers.size() : 1);
  std::unordered_map<uint64_t, double> known;  // options outnumber distributions
  MinSum::Table table;
  std::vector<size_t> picked(nodes.size());
  std::vector<DistributionId> distributions(ends.size());
  while (picked[0] < options_[nodes[0]]->size()) {
    uint64_t key = 0;
    for (size_t i = 0; i < ends.size(); ++i) {
      const int index = ends[i].by_option[picked[ends[i].variable]];
      distributions[i] = ends[i].distributions[index];
      key = key * ends[i].distributions.size() + index;
    }
    const auto [entry, is_new] = known.try_emplace(key);
    if (is_new) {
      const std::span<const DistributionId> needs = std::span(distributions).subspan(1);
      entry->second = weight * (graph_.moves().seconds(flow.value, distributions[0], needs) -
                                graph_.moves().seconds(flow.value, distributions[0], needs.first(paid)));
    }
    table.push_back(entry->second);
    size_t last = nodes.size() - 1;
    for (; ++picked[last] == options_[nodes[last]]->size() && last > 0; --last) picked[last] = 0;
  }
  return table;
}

const MinSum::Table& Round::bytes_by_option(ValueId value, Flow::End end, bool is_result) {
  const auto [entry, is_new] = bytes_.try_emplace({options_[end.node], end.slot, is_result});
  if (!is_new) return entry->second;
  for (const Option& option : *options_[end.node]) {
    const DistributionId distribution = (is_result ? option.held : option.operands)[end.slot];
    entry->second.push_back(
        graph_.model().held_share(value) *
        largest_part_bytes(graph_.module().type(value), graph_.distributions()[distribution]));
  }
  return entry->second;
}

// A value is charged as it is held for as long as it lives, and as each reader needs it while that runs.
std::vector<MinSum::Table> Round::own_costs(const MemoryPrices& prices) {
  std::vector<MinSum::Table> costs(options_.size());
  for (size_t node = 0; node < costs.size(); ++node) {
    for (const Option& option : *options_[node]) costs[node].push_back(option.seconds);
  }
  const auto charge = [&](ValueId value, Flow::End end, bool is_result, Span span) {
    const MinSum::Table& bytes = bytes_by_option(value, end, is_result);
    const double price = prices.over(span);
    for (size_t option = 0; option < bytes.size(); ++option) costs[end.node][option] += price * bytes[option];
  };
  for (const Flow& flow : graph_.flows()) {
    charge(flow.value, flow.producer, true, graph_.lifetimes().of(flow.value));
    for (const Flow::End& reader : flow.readers)
      charge(flow.value, reader, false, {reader.step, reader.step});
  }
  return costs;
}

Picks Round::picks_for(const std::vector<MinSum::Table>& costs) {
  const std::vector<int> values = solver_.solve(costs);
  Picks picks;
  for (size_t node = 0; node < values.size(); ++node) picks.push_back(&(*options_[node])[values[node]]);
  return picks;
}

// The readers of a widely read value first choose as if it came for free. Its producer is then told what
// they need.
Picks Round::solve(const MemoryPrices& prices) {
  solver_.forget();
  std::vector<MinSum::Table> costs = own_costs(prices);
  Picks picks = picks_for(costs);
  if (widely_read_.empty()) return picks;
  for (const Flow* flow : widely_read_) {
    const std::vector<DistributionId> needs = needs_of(*flow, picks);
    const Options& options = *options_[flow->producer.node];
    for (size_t option = 0; option < options.size(); ++option) {
      costs[flow->producer.node][option] +=
          turns_of(graph_, *flow) *
          graph_.moves().seconds(flow->value, options[option].held[flow->producer.slot], needs);
    }
  }
  return picks_for(costs);
}

}  // namespace pirogue
