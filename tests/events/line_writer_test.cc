#include "server/events/line_writer.h"

#include "tests/events/hub_rig.h"

namespace idlegate {
namespace {

std::string NumberedLines(int count, size_t width) {
  std::string lines;
  for (int i = 0; i < count; ++i) lines += std::to_string(i) + std::string(width, '.') + '\n';
  return lines;
}

std::string ReadBytes(Pipe& pipe, size_t size) {
  std::string bytes;
  while (bytes.size() < size) bytes += pipe.ReadSome();
  return bytes;
}

TEST_CASE("a writer delivers everything, and leaves the descriptor's flags alone") {
  Pipe pipe;
  SUBCASE("blocking") {}
  SUBCASE("made non-blocking by someone else") { fcntl(pipe.writer.get(), F_SETFL, O_NONBLOCK); }
  const int flags = fcntl(pipe.writer.get(), F_GETFL);
  LineWriter writer(pipe.writer.get(), SIZE_MAX);
  const std::string lines = NumberedLines(2000, 100) + NumberedLines(3, 100'000);
  CHECK(writer.Write(lines));
  pipe.WaitUntilFull();
  CHECK(ReadBytes(pipe, lines.size()) == lines);
  CHECK(writer.WaitUntilEmpty(60s));
  CHECK(writer.stats().written == 2003);
  CHECK(fcntl(pipe.writer.get(), F_GETFL) == flags);
}

TEST_CASE("a stuck writer counts what it refuses, and can be destroyed") {
  Pipe pipe;
  LineWriter writer(pipe.writer.get(), 1000);
  CHECK(writer.Write(NumberedLines(2000, 100)));
  pipe.WaitUntilFull();
  CHECK_FALSE(writer.Write("one\ntwo\n"));
  CHECK(writer.stats().dropped == 2);
  CHECK_FALSE(writer.WaitUntilEmpty(1ms));
}

TEST_CASE("a closed pipe only loses lines") {
  Pipe pipe;
  pipe.reader = {};
  LineWriter writer(pipe.writer.get(), 1000);
  writer.Write("one\ntwo\n");
  CHECK(writer.WaitUntilEmpty(60s));
  CHECK(writer.stats().dropped == 2);
  CHECK(writer.stats().error == EPIPE);
}

TEST_CASE("a full disk keeps lines for later") {
  const UniqueFd full(open("/dev/full", O_WRONLY | O_CLOEXEC));
  LineWriter writer(full.get(), 1000);
  writer.Write("one\n");
  while (writer.stats().failures == 0) std::this_thread::yield();
  CHECK(writer.Pause().lines == "one\n");
}

TEST_CASE("a pause in a blocked write tells exactly what is left") {
  Pipe pipe;
  LineWriter writer(pipe.writer.get(), SIZE_MAX);
  const std::string lines = "first\n" + NumberedLines(2, 200'000);
  writer.Write(lines);
  pipe.WaitUntilFull();
  const LineWriter::Unwritten left = writer.Pause();
  CHECK(left.lines == lines.substr(6));
  CHECK(left.torn > 0);
  const std::string out = ReadBytes(pipe, 6 + left.torn);
  CHECK(out.size() == 6 + left.torn);
  CHECK(pipe.ReadSome().empty());
  writer.Resume();
  CHECK(out + ReadBytes(pipe, lines.size() - out.size()) == lines);
}

}  // namespace
}  // namespace idlegate
