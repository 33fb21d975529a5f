#include "tools/run_summary.h"

#include "interpreter/inspect/report/sharding_report.h"
#include "ir/host_tensor.h"

namespace pirogue::tools {
namespace {

// "[0.25, 1, -3.5, ...]".
std::string preview(const Tensor& tensor) {
  constexpr int64_t kShown = 6;
  const Tensor head = Tensor::wrap(tensor.dtype(), {std::min(tensor.size(), kShown)}, tensor.data());
  Strings items;
  if (is_complex(head.dtype())) {
    const Tensor wide = converted(head, DType::C128);
    for (const std::complex<double> item : wide.values<std::complex<double>>()) {
      items.push_back(fmt::format("{:.5g}{:+.5g}i", item.real(), item.imag()));
    }
  } else if (is_float(head.dtype())) {
    for (const double item : to_doubles(head)) items.push_back(fmt::format("{:.5g}", item));
  } else {
    for (const int64_t item : to_ints(head)) items.push_back(std::to_string(item));
  }
  if (tensor.size() > kShown) items.emplace_back("...");
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ", ") + item;
  return "[" + text + "]";
}

}  // namespace

std::string summary_text(const RunSummary& summary) {
  std::string text;
  for (const Output& output : summary.outputs) {
    const Tensor& value = output.value;
    text += fmt::format("output    {} : {} = {}\n", output.name, to_string(type_of(value)),
                        value.is_list() ? fmt::format("{} items", value.items().size()) : preview(value));
    for (const Ints& level : value.lod())
      text += fmt::format("          offsets {}\n", preview(Tensor::of({std::ssize(level)}, level)));
    for (const std::string& file : output.files) text += fmt::format("          -> {}\n", file);
  }
  for (const auto& [name, values] : summary.history.value_or(RunSummary::History{}))
    text += fmt::format("history   {} = {}\n", name, preview(values));
  if (summary.step_ms && summary.history->contains(summary.loss)) {
    const Floats losses = to_doubles(summary.history->at(summary.loss));
    text += fmt::format("trained   {} steps of {:.3g} ms: {} went from {:.5g} to {:.5g}\n", losses.size(),
                        *summary.step_ms, summary.loss, losses.front(), losses.back());
  }
  if (summary.bytes_received.size() > 1)
    text += fmt::format("received  {}\n", bytes_by_rank(summary.bytes_received));
  if (!summary.loss.empty()) text += fmt::format("memory    {}\n", bytes_by_rank(summary.memory_bytes));
  text += fmt::format("time      load {:.1f} ms, compile {:.1f} ms, first run {:.2f} ms\n", summary.load_ms,
                      summary.compile_ms, summary.run_ms);
  if (summary.timing) {
    text += fmt::format("bench     median {:.3f} ms, min {:.3f} ms\n", summary.timing->median_ms,
                        summary.timing->min_ms);
  }
  if (summary.check) {
    text += fmt::format("check     {}: the largest difference from one device is {:.3g}\n",
                        summary.check->passed ? "passed" : "FAILED", summary.check->max_abs_error);
    for (const std::string& note : summary.check->notes) text += fmt::format("          {}\n", note);
  }
  if (summary.profile) text += to_string(*summary.profile);
  return text;
}

}  // namespace pirogue::tools
