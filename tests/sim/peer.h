// A client or a backend that follows a plan, and keeps a record of what it sent and got.
#pragma once

#include <deque>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/transport/tls_channel.h"
#include "tests/sim/dialect.h"
#include "tests/sim/fake_kernel.h"

namespace idlegate::sim {

// Times count from the end of the peer's opening exchange, but for `patience`.
struct Habits {
  static constexpr size_t kUploadStep = 3000;

  struct Send {
    Duration at;
    size_t size;
    Duration pause{};  // In the middle of a frame.
  };

  // It reads all that it is sent, sooner or later, and stays to the end.
  [[nodiscard]] bool takes_everything() const {
    return deaf_at == kOff && vanish_at == kOff && reset_at == kOff && close_at == kOff;
  }

  std::deque<Send> sends;
  Duration beat_every = kOff;
  Duration mute_at = kOff;  // It sends and answers nothing from here on.
  Duration deaf_at = kOff;
  Duration vanish_at = kOff;
  Duration reset_at = kOff;
  Duration finish_at = kOff;  // A half-close, once all is sent.
  Duration close_at = kOff;   // A whole close, likewise.
  Duration patience = kOff;   // It hangs up if its greeting has no answer for this long.
  bool gives_up_by_reset = false;
  bool finishes_after_other = true;
  bool answers_pings = true;
  Duration tick = kOff;  // If set, it gets only `bytes_per_tick`.
  size_t bytes_per_tick = 0;
  bool slow_link = false;       // It is the link that is slow, and not the reader.
  Duration upload_tick = kOff;  // If set, it writes only `kUploadStep` bytes each time.
};

class Peer {
 public:
  Peer(FakeNetwork& network, FakeSocket& socket, Side side, const Dialect& dialect, Habits habits,
       std::unique_ptr<TlsChannel> tls, std::string preamble);

  // Returns whether it did anything.
  bool Step();
  // Whether Step() could do anything.
  [[nodiscard]] bool Due() const { return socket.used || network_.now >= next_step_; }
  // Makes it close, as soon as what it has queued is sent.
  void Dismiss();
  // Unless the gateway uses its socket, it has nothing to do until then.
  [[nodiscard]] TimePoint next_step() const { return next_step_; }
  [[nodiscard]] bool mid_frame() const { return !outbox_.empty() && outbox_.front().offset != 0; }
  [[nodiscard]] bool has_output() const { return !outbox_.empty(); }
  [[nodiscard]] std::string Summary() const;
  [[nodiscard]] bool Since(Duration habit) const { return network_.now >= After(began_, habit); }

  FakeSocket& socket;
  Habits habits;

  // What has gone into the gateway's socket in whole frames, and when.
  std::string sent;
  std::string begun;  // With the frames that are partly sent, or queued.
  std::string begun_echo;
  std::vector<std::string> begun_bodies;
  TimePoint last_frame_at;
  TimePoint last_data_at;
  size_t sent_messages = 0;
  std::deque<TimePoint> pings_out;  // When each that is still unanswered was sent.
  TimePoint last_byte_at;
  TimePoint last_data_byte_at;
  TimePoint greeted_at = kNever;  // When its greeting, login or answer was sent.
  TimePoint leaving_at = kNever;  // When it began to end its stream, or reset.
  TimePoint finished_at = kNever;
  bool ready = false;      // Its opening exchange is done.
  bool finishing = false;  // It has begun to end its stream.
  bool finished = false;
  bool reset = false;
  bool dismissed = false;

  std::string got;  // Whole data frames.
  std::string got_part;
  TimePoint last_read_at;
  std::multiset<int> unanswered;
  bool answered_ping = false;
  bool got_farewell = false;
  bool got_close_notify = false;
  bool got_foreign_ping = false;
  bool got_foreign_pong = false;
  FakeSocket::End end = FakeSocket::End::kOpen;

  [[nodiscard]] bool InsideRecord() const {
    return tls_ && !outbox_.empty() && outbox_.front().offset != 0;
  }

 private:
  struct Item {
    std::string wire;
    std::string data;  // Empty for all but a data frame.
    bool frame = false;
    bool greeting = false;
    bool ping = false;
    bool pong = false;
    bool ends_message = false;
    Duration pause{};
    size_t offset = 0;
  };

  Item& Queue(const std::string& bytes, bool frame, bool data, Duration pause = {});
  void QueueMessage(const Message& message, Duration pause);
  bool Act();
  [[nodiscard]] TimePoint NextStep() const;
  void QueueOpening(const std::string& bytes);
  void Begin();
  bool Read();
  void Parse();
  void Heard(const Frame& frame);
  void Plan();
  void Ping();
  bool Write();
  bool GiveUp();
  bool End();

  FakeNetwork& network_;
  Side side_;
  const Dialect& dialect_;
  const Speech& speech_ = dialect_.speech();
  std::unique_ptr<TlsChannel> tls_;
  std::deque<Item> outbox_;
  TimePoint began_ = kNever;
  TimePoint next_beat_ = kNever;
  TimePoint next_step_;
  TimePoint next_tick_;
  TimePoint paused_until_;
  int last_tag_ = 0;
  bool greeted_ = false;
  size_t step_ = 0;  // Of the opening exchange.
};

}  // namespace idlegate::sim
