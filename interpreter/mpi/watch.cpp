#include "interpreter/mpi/watch.h"

#include <algorithm>
#include <csignal>
#include <numeric>
#include <thread>
#include <utility>

#include "ir/support/error.h"

namespace pirogue::mpi {
namespace {

using namespace std::chrono_literals;

constexpr int kPollsPerLook = 64;
constexpr int64_t kStepsPerLook = 256;
constexpr auto kTimeBetweenLooks = 1ms;
constexpr auto kSpinTime = 10ms;
// A launcher kills a process about a second after it has asked it to end, and these two must fit in that.
constexpr auto kTimeToAnswer = 300ms;
constexpr auto kTimeToAgree = 400ms;
constexpr auto kTimeToReport = 5s;
// A process is silent when it has said nothing for this many periods.
constexpr double kSilence = 2.5;

double seconds_since(std::chrono::steady_clock::time_point time) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - time).count();
}

bool contains(std::span<const int> ranks, int rank) {
  return std::find(ranks.begin(), ranks.end(), rank) != ranks.end();
}

}  // namespace

Watch::Watch(MPI_Comm communicator, const std::atomic<int>& signal)
    : messages_(communicator), signal_(signal), statuses_(messages_.size()), notices_(messages_.size()) {}

double Watch::period(double timeout_seconds) {
  return timeout_seconds > 0 ? std::min(timeout_seconds / 4, 1.0) : 1.0;
}

void Watch::return_to(const Step& step) {
  if (failure_) throw Error(*failure_);
  step_ = step;
}

int64_t Watch::begin(const Step& step) {
  if (failure_) throw Error(*failure_);
  step_ = step;
  step_.number = ++steps_;
  meetings_ += step.is_meeting ? 1 : 0;
  if (steps_ % kStepsPerLook == 0) heed_news();
  return steps_;
}

bool Watch::advance(std::span<MPI_Request> requests, std::span<const int> peers) {
  for (int poll = 0, done = 0; poll < kPollsPerLook; ++poll) {
    const int code =
        MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (code != MPI_SUCCESS) require(code, peers);
    if (done != 0) return true;
  }
  return false;
}

void Watch::wait(std::span<MPI_Request> requests, std::span<const int> peers) {
  if (signal_.load(std::memory_order_relaxed) != 0 || !advance(requests, peers)) wait_long(requests, peers);
}

void Watch::wait_long(std::span<MPI_Request> requests, std::span<const int> peers) {
  const Clock::time_point start = Clock::now();
  Clock::time_point last_status = start;
  last_look_ = start;
  do {
    const Clock::time_point now = Clock::now();
    if (now - last_look_ >= kTimeBetweenLooks || signal_ != 0) {
      note_wait(requests, peers);
      heed_news();
      if (const int signal = signal_)
        end_early(fmt::format("rank {} got {}", messages_.rank(), signal == SIGINT ? "SIGINT" : "SIGTERM"));
      if (is_asked_ || seconds_since(last_status) >= period(step_.timeout_seconds)) {
        send_status(std::exchange(is_asked_, false));
        last_status = now;
        require_same_way();
      }
      if (step_.timeout_seconds > 0 && seconds_since(std::max(start, last_busy_)) >= step_.timeout_seconds) {
        if (advance(requests, peers)) return;  // it may be this process that was held up
        time_out();
      }
    }
    // A sleep adds a fiftieth to the wait at most, and leaves the core to whoever is being waited for.
    if (now - start > kSpinTime && !step_.is_large) {
      std::this_thread::sleep_for(std::min<Clock::duration>((now - start) / 50, 2ms));
    } else if (now - start > kTimeBetweenLooks) {
      std::this_thread::yield();
    }
  } while (!advance(requests, peers));
}

void Watch::check() {
  if (failure_) throw Error(*failure_);
  if (Clock::now() - last_look_ >= kTimeBetweenLooks) heed_news();
  if (signal_ == 0 && !is_asked_) return;
  // If a step comes before the next check, that can say more.
  if (std::exchange(steps_at_check_, steps_) != steps_) return;
  step_ = {.name = "running the program", .timeout_seconds = step_.timeout_seconds, .number = steps_};
  std::vector<int> everyone(messages_.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  if (signal_ != 0) wait_long({}, everyone);
  note_wait({}, {});
  send_status(std::exchange(is_asked_, false));
}

void Watch::require(int code, std::span<const int> peers) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  note_wait({}, peers);
  end_early(fmt::format("MPI failed on rank {}: {}", messages_.rank(), std::string_view(text, length)));
}

void Watch::note_wait(std::span<MPI_Request> requests, std::span<const int> peers) {
  Status& mine = statuses_[messages_.rank()];
  mine.step = step_.number;
  mine.meetings = meetings_;
  mine.name = step_.name;
  mine.location = step_.location;
  mine.peers.clear();
  for (size_t i = 0; i < peers.size(); ++i) {
    int done = 0;
    if (requests.size() > 1) MPI_Request_get_status(requests[i], &done, MPI_STATUS_IGNORE);
    if (done == 0 && peers[i] != messages_.rank()) mine.peers.push_back(peers[i]);
  }
}

void Watch::send_status(bool is_urgent) {
  const Status& mine = statuses_[messages_.rank()];
  Strings fields = {is_urgent ? "answer" : "waiting", std::to_string(mine.step),
                    std::to_string(mine.meetings), mine.name, mine.location};
  for (const int peer : mine.peers) fields.push_back(std::to_string(peer));
  messages_.send_to_all(fields, !is_urgent);
}

void Watch::report_busy() {
  read_post();
  messages_.send_to_all({"busy"}, true);
}

void Watch::read_post() {
  last_look_ = Clock::now();
  while (const std::optional<std::pair<int, Strings>> message = messages_.receive()) {
    const auto& [sender, fields] = *message;
    if (fields.at(0) == "busy") {
      last_busy_ = Clock::now();
    } else if (fields[0] == "reported") {
      is_reported_ = true;
    } else if (fields[0] == "ask") {
      is_asked_ = true;
    } else if (fields[0] == "failed") {
      notices_[sender] = Notice{static_cast<Origin>(std::stoi(fields.at(1))), fields.at(2)};
    } else {
      Status& status = statuses_[sender];
      status = {Clock::now(),
                fields[0] == "answer" || status.is_urgent,
                std::stoll(fields.at(1)),
                std::stoll(fields.at(2)),
                fields.at(3),
                fields.at(4)};
      for (size_t i = 5; i < fields.size(); ++i) status.peers.push_back(std::stoi(fields[i]));
    }
  }
}

bool Watch::has_notice() const {
  return std::any_of(notices_.begin(), notices_.end(), [](const auto& notice) { return notice.has_value(); });
}

void Watch::heed_news() {
  read_post();
  if (!has_notice()) return;
  agree_on_failure({}, {});
  throw Error(*failure_);
}

// A process that has gone past this meeting without coming to it will never come.
void Watch::require_same_way() {
  if (!step_.is_meeting) return;
  for (int rank = 0; rank < messages_.size(); ++rank) {
    const Status& theirs = statuses_[rank];
    if (theirs.step < steps_ || theirs.meetings >= meetings_) continue;
    give_up(theirs,
            fmt::format("rank {} waits here, but rank {} is {}; every process must make the same calls, with "
                        "inputs of the same shapes",
                        rank, messages_.rank(), step_.name),
            {}, Error::Kind::BadInput);
  }
}

Watch::Absence Watch::find_absence(bool urgent_only) const {
  const auto is_silent = [&](int rank) {
    if (rank == messages_.rank()) return false;
    if (urgent_only) return !statuses_[rank].is_urgent;
    return seconds_since(statuses_[rank].heard) > kSilence * period(step_.timeout_seconds);
  };
  Absence earliest;
  std::vector<bool> is_reached(messages_.size());
  is_reached[messages_.rank()] = true;
  for (std::vector<int> waiters = {messages_.rank()}; !waiters.empty();) {
    Absence absence{&statuses_[waiters.back()]};
    waiters.pop_back();
    for (const int peer : absence.at->peers) {
      if (is_silent(peer)) {
        absence.ranks.push_back(peer);
      } else if (!is_reached[peer] && statuses_[peer].step <= absence.at->step) {
        is_reached[peer] = true;
        waiters.push_back(peer);
      }
    }
    if (!absence.ranks.empty() && (earliest.at == nullptr || absence.at->step < earliest.at->step))
      earliest = std::move(absence);
  }
  std::sort(earliest.ranks.begin(), earliest.ranks.end());
  earliest.ranks.erase(std::unique(earliest.ranks.begin(), earliest.ranks.end()), earliest.ranks.end());
  return earliest;
}

void Watch::time_out() {
  const Absence absence = find_absence(false);
  if (absence.at == nullptr) {
    give_up(statuses_[messages_.rank()],
            fmt::format("it did not end within {} s, though no rank is missing", step_.timeout_seconds), {});
  }
  give_up(*absence.at,
          fmt::format("{} did not come within {} s", name_ranks(absence.ranks), step_.timeout_seconds),
          absence.ranks);
}

// When a process dies, the launcher sends the others a signal, or MPI fails. A roll call finds who is gone.
void Watch::end_early(const std::string& cause) {
  messages_.send_to_all({"ask"}, false);
  send_status(true);
  const Clock::time_point start = Clock::now();
  for (heed_news(); find_absence(true).at != nullptr && Clock::now() - start < kTimeToAnswer; heed_news())
    std::this_thread::sleep_for(kTimeBetweenLooks);
  const Absence absence = find_absence(true);
  if (absence.at == nullptr) give_up(statuses_[messages_.rank()], "the job was ended: " + cause, {});
  give_up(*absence.at,
          fmt::format("{} did not come, and the job was ended: {}", name_ranks(absence.ranks), cause),
          absence.ranks);
}

void Watch::give_up(const Status& at, const std::string& cause, std::span<const int> absent,
                    Error::Kind kind) {
  const bool has_place = !at.location.empty();
  const Error error(kind, has_place ? at.name + ": " + cause : cause, has_place ? at.location : at.name);
  agree_on_failure({Origin::Watch, encode_error(error)}, absent);
  throw Error(*failure_);
}

void Watch::abandon(const Error& error) {
  if (!failure_) agree_on_failure({Origin::Own, encode_error(error)}, {});
}

void Watch::announce_report() { messages_.send_to_all({"reported"}, false); }

bool Watch::await_report() {
  for (const Clock::time_point start = Clock::now(); !is_reported_ && Clock::now() - start < kTimeToReport;
       read_post())
    std::this_thread::sleep_for(kTimeBetweenLooks);
  return is_reported_;
}

// Each process sends one notice. Those that fail at about the same time hear each other, and choose alike;
// one that fails later has heard of them first, and stands back.
void Watch::agree_on_failure(Notice mine, std::span<const int> absent) {
  read_post();
  if (has_notice()) mine.origin = mine.origin == Origin::Own ? Origin::Late : Origin::None;
  messages_.send_to_all({"failed", std::to_string(static_cast<int>(mine.origin)), mine.error}, false);
  notices_[messages_.rank()] = std::move(mine);

  const auto all_are_heard = [&] {
    for (int rank = 0; rank < messages_.size(); ++rank) {
      if (!notices_[rank] && !contains(absent, rank)) return false;
    }
    return true;
  };
  for (const Clock::time_point start = Clock::now();
       !all_are_heard() && Clock::now() - start < kTimeToAgree;) {
    std::this_thread::sleep_for(kTimeBetweenLooks);
    read_post();
  }

  const auto precedes = [](const std::optional<Notice>& a, const std::optional<Notice>& b) {
    return a && (!b || a->origin < b->origin);
  };
  const auto first = std::min_element(notices_.begin(), notices_.end(), precedes);
  const auto rank = static_cast<int>(first - notices_.begin());
  const Notice& chosen = **first;
  const auto is_same = [&](const std::optional<Notice>& other) {
    return other && other->error == chosen.error;
  };
  if (chosen.error.empty()) {
    failure_ = Error(Error::Kind::RunFailed, "another process has failed");
  } else if (chosen.origin == Origin::Watch || std::all_of(notices_.begin(), notices_.end(), is_same)) {
    failure_ = decode_error(chosen.error);
  } else {
    failure_ = on_rank(decode_error(chosen.error), rank);
  }
  reports_failure_ = rank == messages_.rank() && chosen.origin < Origin::Late;
}

}  // namespace pirogue::mpi
