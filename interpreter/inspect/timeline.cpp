#include "interpreter/inspect/timeline.h"

#include <chrono>
#include <cstring>

#include "ir/op_def.h"
#include "passes/op_work.h"

namespace pirogue {
namespace {

RankRecord::Entry describe(const Module& module, const Op& op) {
  RankRecord::Entry entry{.kind = op.name,
                          .location = op.location,
                          .communicates = op.def->has(kCommunication) || op.is(OpKind::Await)};
  if (!op.results.empty()) {
    entry.value = module.value(op.results[0]).name;
    entry.type = to_string(module.type(op.results[0]));
  }
  const auto is_static = [&](ValueId id) { return id == kNoValue || module.type(id).is_static(); };
  if (!op.attr_operands.empty() || !std::all_of(op.operands.begin(), op.operands.end(), is_static) ||
      !std::all_of(op.results.begin(), op.results.end(), is_static)) {
    return entry;
  }
  const OpWork work = op_work(signature_of(module, op));
  entry.flops = work.flops;
  entry.bytes = work.bytes;
  return entry;
}

// Calls `field` on every number and string of `record`, and `length` on every list before its items.
template <class Record, class Field, class Length>
void for_each_field(Record& record, const Field& field, const Length& length) {
  const auto fields = [&](auto&... all) { (field(all), ...); };
  fields(record.rank, record.threads);
  length(record.entries);
  for (auto& op : record.entries)
    fields(op.kind, op.value, op.type, op.location, op.communicates, op.calls, op.time, op.waited, op.flops,
           op.bytes);
  for (auto* spans : {&record.spans, &record.runs}) {
    length(*spans);
    for (auto& span : *spans) fields(span.begin, span.end, span.entry);
  }
}

struct Encoder {
  std::string& bytes;

  template <class Number>
  void operator()(const Number& number) const {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  void operator()(const std::string& text) const {
    (*this)(text.size());
    bytes += text;
  }
};

struct Decoder {
  std::string_view& bytes;

  std::string_view take(size_t count) const {
    if (count > bytes.size()) fail_run("another process sent a profile that is cut short");
    const std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  }
  size_t count() const {
    size_t number = 0;
    (*this)(number);
    return number;
  }
  template <class Number>
  void operator()(Number& number) const {
    std::memcpy(&number, take(sizeof(number)).data(), sizeof(number));
  }
  void operator()(std::string& text) const { text = take(count()); }
};

}  // namespace

int64_t Timeline::now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

int64_t Timeline::entry_of(const Module& module, const Op& op) {
  const auto [found, is_new] = entries_.try_emplace(&op, record_.entries.size());
  if (is_new) record_.entries.push_back(describe(module, op));
  return found->second;
}

void Timeline::begin(int64_t entry) {
  open_.push_back({entry, record_.spans.size()});
  if (record_.spans.size() < RankRecord::kMostSpans) record_.spans.emplace_back();
  open_.back().begin = now();
}

void Timeline::add_op(const Module& module, const Op& op, int64_t begin, int64_t end) {
  this->begin(entry_of(module, op));
  open_.back().begin = begin;
  this->end(end);
}

void Timeline::end(int64_t time) noexcept {
  const Open closed = open_.back();
  open_.pop_back();
  const int64_t length = time - closed.begin;
  if (closed.span < record_.spans.size()) record_.spans[closed.span] = {closed.begin, time, closed.entry};
  if (!open_.empty()) open_.back().nested += length;
  if (closed.entry != RankRecord::kWaiting) {
    ++record_.entries[closed.entry].calls;
    record_.entries[closed.entry].time += length - closed.nested;
  } else if (!open_.empty() && open_.back().entry != RankRecord::kWaiting) {
    record_.entries[open_.back().entry].waited += length;
  }
}

void Timeline::clear() {
  record_.spans.clear();
  record_.runs.clear();
  for (RankRecord::Entry& entry : record_.entries) entry.calls = entry.time = entry.waited = 0;
}

RankRecord Timeline::record() const {
  RankRecord record = record_;
  for (RankRecord::Entry& entry : record.entries) {
    entry.flops *= static_cast<double>(entry.calls);
    entry.bytes *= static_cast<double>(entry.calls);
  }
  return record;
}

std::string encode_record(const RankRecord& record) {
  std::string bytes;
  const Encoder encoder{bytes};
  for_each_field(record, encoder, [&](const auto& list) { encoder(list.size()); });
  return bytes;
}

RankRecord decode_record(std::string_view bytes) {
  RankRecord record;
  const Decoder decoder{bytes};
  for_each_field(record, decoder, [&](auto& list) { list.resize(decoder.count()); });
  return record;
}

}  // namespace pirogue
