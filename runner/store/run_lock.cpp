#include "store/run_lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace memgrid {
namespace {

std::unique_ptr<File> take_lock(const fs::path& path, int command) {
  auto file = std::make_unique<File>(path, O_RDWR | O_CREAT);
  struct flock whole_file {
    .l_type = F_WRLCK, .l_whence = SEEK_SET
  };
  if (fcntl(file->descriptor(), command, &whole_file) == 0) return file;
  if (errno == EAGAIN || errno == EACCES) return nullptr;
  throw_file_error("lock", path);
}

}  // namespace

std::unique_ptr<File> try_lock(const fs::path& file) { return take_lock(file, F_OFD_SETLK); }
std::unique_ptr<File> wait_for_lock(const fs::path& file) { return take_lock(file, F_OFD_SETLKW); }

bool is_in_place(int descriptor, const fs::path& file) {
  struct stat held {};
  struct stat named {};
  return fstat(descriptor, &held) == 0 && stat(file.c_str(), &named) == 0 && held.st_ino == named.st_ino;
}

bool is_locked(const fs::path& file) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  struct flock whole_file {
    .l_type = F_RDLCK, .l_whence = SEEK_SET
  };
  const bool locked = fcntl(descriptor, F_OFD_GETLK, &whole_file) == 0 && whole_file.l_type != F_UNLCK;
  close(descriptor);
  return locked;
}

}  // namespace memgrid
