#include "cli/standard_streams.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <new>

namespace memgrid {
namespace {

ssize_t write_to_output(void* first_failure, const char* bytes, size_t size) {
  size_t done = 0;
  while (done < size) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(STDOUT_FILENO, bytes + done, size - done));
    if (written < 0) {
      int& failure = *static_cast<int*>(first_failure);
      if (failure == 0) failure = errno;
      break;
    }
    done += written;
  }
  return static_cast<ssize_t>(done);
}

}  // namespace

StandardStreams::StandardStreams() : failure_(*new int{0}) {
  // Reading a closed input and writing a closed output still fail. Remarks on a closed standard error are dropped.
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", descriptor == STDOUT_FILENO ? O_RDONLY : O_WRONLY);
  }
  std::FILE* watched = fopencookie(&failure_, "w", {.write = write_to_output});
  if (watched == nullptr) throw std::bad_alloc();
  std::setvbuf(watched, nullptr, _IOLBF, 0);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // A plugin's std::cout still writes to it.
  stdout = watched;
}

int StandardStreams::output_failure() {
  std::fflush(stdout);
  // A network file system may report a full disk only when a descriptor is closed.
  if (failure_ == 0 && close(dup(STDOUT_FILENO)) != 0) failure_ = errno;
  return failure_;
}

}  // namespace memgrid
