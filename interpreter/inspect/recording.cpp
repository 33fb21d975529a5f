#include "interpreter/inspect/recording.h"

#include <algorithm>
#include <thread>

#include "interpreter/comm/process_group.h"
#include "interpreter/compile/model_impl.h"
#include "ir/support/api_call.h"

namespace pirogue {
namespace {

// Has a session's ranks record for as long as it lives.
class Recorder {
 public:
  explicit Recorder(Session& session) : executors_(executors_of(session)), timelines_(executors_.size()) {
    for (size_t i = 0; i < executors_.size(); ++i) executors_[i]->record(&timelines_[i]);
  }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() {
    for (Executor* executor : executors_) executor->record(nullptr);
  }

  std::vector<Timeline>& timelines() { return timelines_; }

 private:
  std::vector<Executor*> executors_;
  std::vector<Timeline> timelines_;
};

void shift(RankRecord& record, int64_t time) {
  for (auto* spans : {&record.spans, &record.runs}) {
    for (RankRecord::Span& span : *spans) span = {span.begin + time, span.end + time, span.entry};
  }
}

// Every process's record. The clocks of two hosts differ, and are matched at the moment when all have met.
std::vector<RankRecord> shared_records(RankRecord own, ProcessGroup& processes) {
  processes.share("", "the end of the recorded runs");
  const int64_t meeting = processes.size_on_host() == processes.size() ? 0 : Timeline::now();
  shift(own, -meeting);
  std::vector<RankRecord> records;
  for (const std::string& bytes : processes.share(encode_record(own), "the ranks' profiles"))
    shift(records.emplace_back(decode_record(bytes)), meeting);
  return records;
}

RankSet ranks_of(const Model::Impl& model) { return model.machine().ranks(model.module().rank_count()); }

Recording::Impl record_runs(Session& session, const Inputs& inputs, int count) {
  Recording::Impl recording{.model = model_of(session),
                            .on_gpus = executors_of(session)[0]->gpu().has_value()};
  Recorder recorder(session);
  session.run(inputs);
  if (recording.on_gpus) session.run(inputs);  // the second captures the graphs
  for (Timeline& timeline : recorder.timelines()) timeline.clear();
  for (int run = 0; run < count; ++run) {
    const int64_t begin = Timeline::now();
    session.run(inputs);
    recording.runs.push_back({begin, Timeline::now()});
  }
  const RankSet ranks = ranks_of(*recording.model);
  for (const int rank : ranks.local()) {
    RankRecord& record = recording.ranks.emplace_back(recorder.timelines()[recording.ranks.size()].record());
    record.rank = rank;
    record.threads = recording.on_gpus ? 1 : ranks.threads_of(rank);
  }
  if (ranks.processes) recording.ranks = shared_records(std::move(recording.ranks[0]), *ranks.processes);
  return recording;
}

}  // namespace

Recording::Recording(Session& session, const Inputs& inputs, int runs) {
  if (runs < 1) fail("a recording needs at least one run, not {}", runs);
  session.prepare(inputs);  // which refuses a session that has been moved from
  impl_ = api_call([&] { return std::make_shared<Impl>(record_runs(session, inputs, runs)); });
}

std::vector<std::vector<RankRecord::Span>> Recording::Impl::final_waits() const {
  std::vector<std::vector<RankRecord::Span>> waits(ranks.size());
  for (size_t run = 0; run < runs.size(); ++run) {
    int64_t last_end = ranks[0].runs[run].end;
    for (const RankRecord& record : ranks) last_end = std::max(last_end, record.runs[run].end);
    for (size_t i = 0; i < ranks.size(); ++i) {
      const std::vector<RankRecord::Span>& own = ranks[i].runs;
      // A process may go on to its next run before the last has ended this one.
      const int64_t end = run + 1 < own.size() ? std::min(last_end, own[run + 1].begin) : last_end;
      waits[i].push_back({own[run].end, end, RankRecord::kWaiting});
    }
  }
  return waits;
}

Profile::Limits Recording::Impl::measure_thread_limits() const {
  const RankSet ranks = ranks_of(*model);
  if (const auto gpu = model->machine().backend->measure_gpu_limits(ranks))
    return {gpu->flops, gpu->bytes, gpu->cached_bytes};
  int threads = 0;
  for (const int rank : ranks.local()) threads += ranks.threads_of(rank);
  cpu::ThreadPool pool(std::min(threads, static_cast<int>(std::thread::hardware_concurrency())));
  const cpu::MachineLimits limits = cpu::measure_limits(pool);
  return {limits.flops / pool.size(), limits.bytes / pool.size(), limits.cached_bytes / pool.size()};
}

}  // namespace pirogue
