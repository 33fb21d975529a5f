// Any move as copies on a GPU and messages between GPUs. It moves the bytes that the CPU's communicators do,
// and reduces in their order.

#include "interpreter/cuda/site_exchange.h"

#include <algorithm>
#include <set>

#include "kernels/cuda/runtime/resources.h"

namespace pirogue::cuda {
namespace {

using Address = SiteExchange::Address;

class SiteExchangeBuilder {
 public:
  SiteExchangeBuilder(const Exchange& exchange, const Placement& placement, int site, SiteExchange& on_site)
      : exchange_(exchange),
        move_(exchange.move),
        dtype_(exchange.dtype),
        element_bytes_(static_cast<int64_t>(byte_size(dtype_))),
        placement_(placement),
        site_(site),
        on_site_(on_site) {}

  // Readers are taken in ascending order on every site, which is what pairs the messages up.
  void run() {
    on_site_.rounds.resize(exchange_.rounds.size());
    for (const int reader : readers()) {
      if (is_here(reader)) add_fill(reader);
      for (size_t round = 0; round < on_site_.rounds.size(); ++round) {
        round_ = &on_site_.rounds[round];
        offered_ = exchange_.rounds[round].offers_result ? Address::In::Result : Address::In::Operand;
        for (const Piece& piece : exchange_.pieces(round, reader)) {
          box_ = piece_move(piece, exchange_.result_shape(reader));
          add_sends(piece, reader);
          if (is_here(reader)) add_piece(piece, reader);
        }
      }
    }
  }

 private:
  bool is_here(int rank) const { return placement_.site_of(rank) == site_; }

  // The ranks here, and those that read them.
  std::set<int> readers() const {
    std::set<int> ranks;
    for (int rank = placement_.first_rank_of(site_); rank < placement_.first_rank_of(site_ + 1); ++rank) {
      ranks.insert(rank);
      if (!placement_.needs_nccl()) continue;
      for (const int reader : move_.readers_of(rank)) ranks.insert(reader);
    }
    return ranks;
  }

  int64_t bytes_of(const Piece& piece) const { return element_count(piece.extent) * element_bytes_; }
  Address offer_of(int rank, int64_t elements = 0) const {
    return {offered_, placement_.seat_of(rank), elements * element_bytes_};
  }
  Address result_of(int rank, int64_t elements = 0) const {
    return {Address::In::Result, placement_.seat_of(rank), elements * element_bytes_};
  }

  void add_fill(int rank) {
    const std::optional<Shape> shape = local_shape(move_.shape(), move_.to(), rank);
    if (!move_.adds_partial() || !shape) return;
    on_site_.rounds[0].fills.push_back(
        {result_of(rank), identity_of(move_.to().sharding.reduction, dtype_), element_count(*shape)});
  }

  // Where a holder here has its part of the piece as one stretch.
  Address packed(const Piece& piece, int holder) {
    const BoxSide& side = box_.from;
    if (is_unbroken(piece, side)) return offer_of(holder, side.offset);
    const Address to = on_site_.reserve(bytes_of(piece));
    round_->packs.push_back(
        {offer_of(holder), to, BoxCopy(piece.extent, side, dense_side(piece), element_bytes_)});
    return to;
  }

  Address received(const Piece& piece, int holder, Address to) {
    round_->receives.push_back({to, bytes_of(piece), placement_.site_of(holder)});
    return to;
  }

  void add_sends(const Piece& piece, int reader) {
    for (const int holder : piece.holders) {
      if (is_here(holder) && placement_.sends(holder, reader))
        round_->sends.push_back({packed(piece, holder), bytes_of(piece), placement_.site_of(reader)});
    }
  }

  void add_piece(const Piece& piece, int reader) {
    const BoxSide& to = box_.to;
    const auto is_far = [&](int holder) { return placement_.sends(holder, reader); };
    const bool any_far = std::any_of(piece.holders.begin(), piece.holders.end(), is_far);
    if (any_far && piece.holders.size() == 1 && is_unbroken(piece, to)) {
      received(piece, piece.holders[0], result_of(reader, to.offset));
      return;
    }
    // The sources of a reduction must lie alike, and messages are dense.
    std::vector<Address> sources;
    for (const int holder : piece.holders) {
      sources.push_back(is_far(holder) ? received(piece, holder, on_site_.reserve(bytes_of(piece)))
                        : any_far      ? packed(piece, holder)
                                       : offer_of(holder));
    }
    const BoxSide from = any_far ? dense_side(piece) : box_.from;
    if (sources.size() == 1) {
      round_->copies.push_back(
          {sources[0], result_of(reader), BoxCopy(piece.extent, from, to, element_bytes_)});
    } else {
      round_->reduces.push_back({std::move(sources), result_of(reader),
                                 BoxReduce(piece.extent, from, to, dtype_, move_.from().reduction)});
    }
  }

  const Exchange& exchange_;
  const Move& move_;
  DType dtype_;
  int64_t element_bytes_;
  const Placement& placement_;
  int site_;
  SiteExchange& on_site_;
  // Of the piece at hand.
  BoxMove box_;
  SiteExchange::Round* round_ = nullptr;
  Address::In offered_ = Address::In::Operand;
};

}  // namespace

Address SiteExchange::reserve(int64_t bytes) {
  const int64_t offset = padded(scratch_bytes);
  scratch_bytes = offset + bytes;
  return {Address::In::Scratch, 0, offset};
}

SiteExchange site_exchange_of(const Exchange& exchange, const Placement& placement, int site) {
  SiteExchange on_site;
  if (!placement.one_rank_a_site() || !collective_for(exchange.move, exchange.dtype, site, on_site))
    SiteExchangeBuilder(exchange, placement, site, on_site).run();
  return on_site;
}

}  // namespace pirogue::cuda
