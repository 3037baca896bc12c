#include "server/events/sqlite.h"

#include <sqlite3.h>

#include <system_error>

namespace idlegate {

uint64_t Database::Row::Number(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Database::Row::Bytes(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {bytes, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(const std::string& path) : connection_(nullptr, sqlite3_close) {
  sqlite3* connection = nullptr;
  const int result = sqlite3_open_v2(path.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  if (result != SQLITE_OK) Fail();
  sqlite3_db_config(connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  // Only the other process of a takeover can hold its lock, and only briefly.
  sqlite3_busy_timeout(connection, 1000);
}

void Database::TidyOnClose() {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
  // The write-ahead file is emptied and kept, since a full disk may have no room for a new file.
  int persist = 1;
  sqlite3_file_control(connection_.get(), "main", SQLITE_FCNTL_PERSIST_WAL, &persist);
}

void Database::Run(const char* sql, std::initializer_list<Value> values,
                   const std::function<void(const Row&)>& on_row) {
  auto prepared = statements_.find(sql);
  if (prepared == statements_.end()) {
    sqlite3_stmt* fresh = nullptr;
    if (sqlite3_prepare_v2(connection_.get(), sql, -1, &fresh, nullptr) != SQLITE_OK) Fail();
    prepared = statements_.try_emplace(sql, fresh, sqlite3_finalize).first;
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> running(prepared->second.get(),
                                                                      sqlite3_reset);
  int place = 0;
  for (const Value& value : values) {
    if (const auto* bytes = std::get_if<std::string_view>(&value)) {
      sqlite3_bind_blob64(running.get(), ++place, bytes->data(), bytes->size(), SQLITE_STATIC);
    } else {
      sqlite3_bind_int64(running.get(), ++place, static_cast<int64_t>(std::get<uint64_t>(value)));
    }
  }
  int result = sqlite3_step(running.get());
  for (; result == SQLITE_ROW; result = sqlite3_step(running.get())) {
    if (on_row) on_row(Row(running.get()));
  }
  if (result != SQLITE_DONE) Fail();
}

uint64_t Database::Number(const char* sql) {
  uint64_t number = 0;
  Run(sql, {}, [&](const Row& row) { number = row.Number(0); });
  return number;
}

void Database::Transaction(const std::function<void()>& body) {
  Run("BEGIN IMMEDIATE");
  try {
    body();
    Run("COMMIT");
  } catch (...) {
    // After some errors SQLite has rolled back by itself.
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Database::Fail() const {
  const int code = sqlite3_errcode(connection_.get());
  const int error = sqlite3_system_errno(connection_.get());
  std::string cause = sqlite3_errmsg(connection_.get());
  if (error != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)) {
    cause += ": " + std::generic_category().message(error);
  }
  throw Error(cause, code == SQLITE_CORRUPT || code == SQLITE_NOTADB);
}

}  // namespace idlegate
