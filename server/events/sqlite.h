// The little of SQLite's interface that the log uses, with ownership and exceptions.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace idlegate {

// One thread at a time may use it. Every call throws Database::Error.
class Database {
 public:
  struct Error : std::runtime_error {
    Error(const std::string& cause, bool is_damage) : runtime_error(cause), damage(is_damage) {}
    bool damage;  // Trying again will not help.
  };

  // Bytes go in as blobs, and must last for the call.
  using Value = std::variant<uint64_t, std::string_view>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    [[nodiscard]] uint64_t Number(int column) const;
    [[nodiscard]] std::string_view Bytes(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // Until TidyOnClose(), closing it writes nothing.
  explicit Database(const std::string& path);
  void TidyOnClose();

  // `sql` is one statement, and a literal: it is prepared once.
  void Run(const char* sql, std::initializer_list<Value> values = {},
           const std::function<void(const Row&)>& on_row = {});
  // The first column of the only row, or 0.
  uint64_t Number(const char* sql);
  void Transaction(const std::function<void()>& body);

 private:
  [[noreturn]] void Fail() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace idlegate
