// Puts text in front of a person.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace idlegate::client {

// Spells out, as \u001b, each character that could move the cursor, start a line or turn text
// round.
std::string Harmless(std::string_view text);

// "850ms", "42s", "5m03s", "2h07m", "3d04h".
std::string ShortSpan(int64_t milliseconds);
// "420B", "1.5K", "12.0M".
std::string ShortSize(uint64_t bytes);
// "1 session", "2 sessions".
std::string SessionCount(int64_t count);

// Harmless cells in aligned columns, with no last newline. Only the last column may hold characters
// of unknown width.
std::string Table(const std::vector<std::vector<std::string>>& rows);
// "[#####     ]  50%  4 of 8 left"
std::string ProgressLine(int64_t left, int64_t total);

// To stdout, with a newline, at once. Throws std::system_error if it cannot be written.
void Print(std::string_view line);
// To stderr, each line harmless and behind the program's name.
void PrintError(std::string_view lines);

}  // namespace idlegate::client
