#include "server/events/state_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>
#include <system_error>

namespace idlegate {
namespace {

[[noreturn]] void FailWithErrno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

}  // namespace

StateDirectory::StateDirectory(std::string path) : path_(std::move(path)) {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (error) throw std::system_error(error, "cannot make the directory");
  fd_ = UniqueFd(open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!fd_) FailWithErrno("cannot open the directory");
}

void StateDirectory::Lock(bool beside_predecessor) {
  const bool alone = beside_predecessor || flock(fd_.get(), LOCK_EX | LOCK_NB) == 0;
  if (alone && flock(fd_.get(), LOCK_SH | LOCK_NB) == 0) return;
  if (errno != EWOULDBLOCK) FailWithErrno("cannot lock the directory");
  throw InUse("state: another gateway uses " + path_ + "; give each a directory of its own");
}

std::string StateDirectory::Id() const {
  struct stat status{};
  fstat(fd_.get(), &status);
  return std::to_string(status.st_dev) + ":" + std::to_string(status.st_ino);
}

// Messages are in it, so it is for this user alone.
std::string StateDirectory::File(const char* name) const {
  if (faccessat(fd_.get(), ".", W_OK, AT_EACCESS) != 0) FailWithErrno("cannot write there");
  if (!UniqueFd(openat(fd_.get(), name, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR))) {
    FailWithErrno(std::string("cannot open ") + name);
  }
  return path_ + "/" + name;
}

}  // namespace idlegate
