#include "server/events/log_store.h"

#include <fmt/core.h>

#include <filesystem>

namespace idlegate {
namespace {

using Row = Database::Row;

constexpr uint64_t kApplicationId = 0x69646c67;  // "idlg"
constexpr uint64_t kPageSize = 8192;
// Checking reads every page. Damage in a larger file is found when that part is read.
constexpr uint64_t kMaxCheckedBytes = uint64_t{64} << 20;
// Free pages are soon used again, so only a surplus is given back.
constexpr uint64_t kKeptFreePages = 256;
// With no room on the disk SQLite could not even delete. It needs this much to move the write-ahead
// file into the database, and for the next one.
constexpr uint64_t kKeptFreeOnDisk = uint64_t{4} << 20;

[[noreturn]] void Refuse(const std::string& cause) { throw Database::Error(cause, true); }

}  // namespace

std::unique_ptr<LogStore> LogStore::Open(const std::string& path, uint64_t max_undelivered_bytes) {
  try {
    return std::make_unique<LogStore>(path, max_undelivered_bytes);
  } catch (const Database::Error& error) {
    if (error.damage) throw;
    return std::make_unique<LogStore>(path, max_undelivered_bytes, true);
  }
}

LogStore::LogStore(const std::string& path, uint64_t max_undelivered_bytes, bool exclusive)
    : path_(path),
      database_(path),
      max_undelivered_bytes_(max_undelivered_bytes),
      exclusive_(exclusive) {
  // SQLite then keeps the index of the write-ahead file in memory, and not in a file of its own.
  if (exclusive) database_.Run("PRAGMA locking_mode = EXCLUSIVE");
  database_.Run("PRAGMA cache_size = -512");
  const bool fresh = database_.Number("SELECT count(*) FROM sqlite_schema") == 0;
  if (fresh) {
    static_assert(kPageSize == 8192);
    database_.Run("PRAGMA page_size = 8192");
    database_.Run("PRAGMA auto_vacuum = INCREMENTAL");
  } else {
    Examine();
  }
  // A commit then outlasts the process without waiting for the disk, and a power cut can lose the
  // latest commits but damages nothing.
  database_.Run("PRAGMA journal_mode = WAL");
  database_.Run("PRAGMA synchronous = NORMAL");
  database_.Run("PRAGMA wal_autocheckpoint = 384");
  database_.Run("PRAGMA journal_size_limit = 8388608");
  // Debian's default overwrites what is deleted, which would write every event twice.
  database_.Run("PRAGMA secure_delete = OFF");
  if (fresh) database_.Transaction([this] { CreateTables(); });
  database_.TidyOnClose();
}

void LogStore::Examine() {
  if (database_.Number("PRAGMA application_id") != kApplicationId) Refuse("it is not an event log");
  if (const uint64_t version = database_.Number("PRAGMA user_version"); version != kVersion) {
    Refuse(fmt::format("it has version {}, of a newer release, and this one reads version {}",
                       version, kVersion));
  }
  if (database_.Number("PRAGMA page_count") > kMaxCheckedBytes / kPageSize) return;
  database_.Run("PRAGMA quick_check(1)", {}, [](const Row& row) {
    if (row.Bytes(0) != "ok") Refuse("it is damaged");
  });
}

void LogStore::CreateTables() {
  static_assert(kApplicationId == 0x69646c67 && kVersion == 1);
  database_.Run("PRAGMA application_id = 0x69646c67");
  database_.Run("PRAGMA user_version = 1");
  database_.Run("CREATE TABLE records (position INTEGER PRIMARY KEY, bytes BLOB NOT NULL)");
  database_.Run(
      "CREATE TABLE segments (position INTEGER PRIMARY KEY, size INTEGER, node BLOB, boot BLOB, "
      "first_seq INTEGER, last_seq INTEGER, messages INTEGER, dropped INTEGER)");
  database_.Run(
      "CREATE TABLE places (sink BLOB PRIMARY KEY, position INTEGER, seq INTEGER, types INTEGER)");
  // JSON lines, in parts. `line` is the position of the line that a part belongs to.
  database_.Run(
      "CREATE TABLE undelivered (position INTEGER PRIMARY KEY, line INTEGER, bytes BLOB NOT NULL)");
}

LogStore::Contents LogStore::Read() {
  Contents contents;
  SegmentInfo last;
  database_.Run("SELECT * FROM segments ORDER BY position", {}, [&](const Row& row) {
    Origin origin{std::string(row.Bytes(2)), std::string(row.Bytes(3))};
    const bool same = last.origin && *last.origin == origin;
    const SegmentInfo next{row.Number(0),
                           row.Number(0) + row.Number(1),
                           same ? last.origin : std::make_shared<Origin>(std::move(origin)),
                           row.Number(4),
                           row.Number(5),
                           row.Number(6),
                           row.Number(7) != 0};
    if (next.begin < last.end || next.end <= next.begin) Refuse("it is damaged");
    contents.segments.push_back(last = next);
  });
  database_.Run("SELECT * FROM places", {}, [&](const Row& row) {
    contents.places[std::string(row.Bytes(0))] = {{row.Number(1), row.Number(2)},
                                                  {static_cast<uint32_t>(row.Number(3))}};
  });
  return contents;
}

void LogStore::Write(const Changes& changes) {
  try {
    CheckRoom(changes);
    database_.Transaction([&] {
      Free(changes);
      for (const auto& [segment, bytes, owner] : changes.records) {
        database_.Run("REPLACE INTO records VALUES (?, ?)", {segment.end - bytes.size(), bytes});
        Put(segment);
      }
      for (const Event& event : changes.undelivered) AddUndelivered(event.json);
      Put(changes.places);
      const bool surplus =
          !changes.erased.empty() && database_.Number("PRAGMA freelist_count") >
                                         kKeptFreePages + database_.Number("PRAGMA page_count") / 2;
      if (surplus) database_.Run("PRAGMA incremental_vacuum(2048)");
    });
    changes.committed = true;
  } catch (const Database::Error& error) {
    if (!error.damage) MakeRoom(changes);
    throw;
  }
}

// New records are written twice: to the write-ahead file, and then into the database.
bool LogStore::DiskHasRoomFor(uint64_t bytes) const {
  std::error_code unknown;
  return std::filesystem::space(path_, unknown).available >= 2 * bytes + kKeptFreeOnDisk;
}

void LogStore::CheckRoom(const Changes& changes) const {
  uint64_t bytes = 0;
  for (const auto& records : changes.records) bytes += records.bytes.size();
  if (bytes != 0 && path_ != kInMemory && !DiskHasRoomFor(bytes)) {
    throw Database::Error("the disk is full", false);
  }
}

void LogStore::MakeRoom(const Changes& changes) {
  database_.Run("PRAGMA wal_checkpoint");
  database_.Transaction([&] {
    Free(changes);
    // A sink's place must not pass an event that it set aside until that event is stored.
    if (changes.undelivered.empty()) Put(changes.places);
  });
  for (uint64_t left = database_.Number("PRAGMA freelist_count") / kKeptFreePages + 1; left > 0;
       --left) {
    static_assert(kKeptFreePages == 256);
    database_.Run("PRAGMA incremental_vacuum(256)");
    database_.Run("PRAGMA wal_checkpoint(TRUNCATE)");
  }
}

void LogStore::Free(const Changes& changes) {
  for (const auto& [begin, end] : changes.erased) {
    database_.Run("DELETE FROM records WHERE position >= ? AND position < ?", {begin, end});
    database_.Run("DELETE FROM segments WHERE position >= ? AND position < ?", {begin, end});
  }
  for (const SegmentInfo& hole : changes.holes) Put(hole);
}

void LogStore::Put(const Places& places) {
  database_.Run("DELETE FROM places");
  for (const auto& [sink, place] : places) {
    database_.Run("INSERT INTO places VALUES (?, ?, ?, ?)",
                  {sink, place.position, place.seq, uint64_t{place.types.bits}});
  }
}

void LogStore::Put(const SegmentInfo& segment) {
  database_.Run("REPLACE INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                {segment.begin, segment.size(), segment.origin->node, segment.origin->boot,
                 segment.first_seq, segment.last_seq, segment.messages, uint64_t{segment.dropped}});
}

void LogStore::AddUndelivered(std::string_view json) {
  const uint64_t line = database_.Number(
      "SELECT position + length(bytes) FROM undelivered ORDER BY position DESC LIMIT 1");
  uint64_t position = line;
  const auto add = [&](std::string_view part) {
    database_.Run("INSERT INTO undelivered VALUES (?, ?, ?)", {position, line, part});
    position += part.size();
  };
  for (size_t at = 0; at < json.size(); at += SegmentInfo::kMaxSize) {
    add(json.substr(at, SegmentInfo::kMaxSize));
  }
  add("\n");
  const uint64_t oldest = std::min(line, position - std::min(position, max_undelivered_bytes_));
  database_.Run(
      "DELETE FROM undelivered WHERE position < "
      "(SELECT position FROM undelivered WHERE position >= ? AND position = line LIMIT 1)",
      {oldest});
}

std::string LogStore::Load(LogIndex::Range range) {
  std::string bytes;
  bytes.reserve(std::min<uint64_t>(range.second - range.first, SegmentInfo::kMaxSize));
  database_.Run("SELECT bytes FROM records WHERE position >= ? AND position < ? ORDER BY position",
                {range.first, range.second}, [&](const Row& row) { bytes += row.Bytes(0); });
  return bytes;
}

LogStore::Lines LogStore::ReadUndelivered(uint64_t after) {
  Lines lines;
  database_.Run("SELECT position, bytes FROM undelivered WHERE position >= ? ORDER BY 1 LIMIT 2",
                {after}, [&](const Row& row) {
                  lines.text += row.Bytes(1);
                  lines.after = row.Number(0) + row.Bytes(1).size();
                });
  return lines;
}

}  // namespace idlegate
