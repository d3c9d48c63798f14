#include "tools/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <string_view>
#include <tuple>

#include "sparsetrain/saving.hpp"

namespace sparsetrain::command {
namespace {

std::atomic<int> noted_signal = 0;
std::atomic<std::int64_t> noted_at = 0;  // milliseconds
std::atomic<bool> acknowledges = false;
std::atomic<bool> is_on_terminal = false;

void say_in_handler(std::string_view line) {
  if (!acknowledges) return;
  const int earlier = errno;
  if (is_on_terminal) std::ignore = write(STDERR_FILENO, "\n", 1);  // after ^C or a progress bar
  std::ignore = write(STDERR_FILENO, line.data(), line.size());
  errno = earlier;
}

// A shell's loop stops at Ctrl-C only if the signal itself ended the command.
void end_process(int signal) {
  remove_temporary_files();
  say_in_handler("sparsetrain: stopped by a signal.\n");
  std::signal(signal, SIG_DFL);
  sigset_t set{};
  sigaddset(&set, signal);
  pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
  raise(signal);
  _exit(exit_status_for(signal));  // A container's first process survives that.
}

void note_signal(int signal) {
  // timeout(1) and some launchers send one request twice: to the process, and to its group. The
  // kernel repeats SIGXCPU every second.
  constexpr std::int64_t kEchoMilliseconds = 200;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const std::int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (std::int64_t first = 0; noted_at.compare_exchange_strong(first, now)) {
    say_in_handler("Received a signal: saving, then stopping. A second one stops at once.\n");
    noted_signal = signal;
  } else if (now - first > kEchoMilliseconds && signal != SIGXCPU) {
    remove_temporary_files();
    _exit(exit_status_for(signal));
  }
}

void handle_stop_signals(void (*handler)(int), bool aloud) {
  acknowledges = aloud;
  is_on_terminal = isatty(STDERR_FILENO) != 0;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
}

}  // namespace

void end_on_stop_signals(bool aloud) { handle_stop_signals(end_process, aloud); }

void note_stop_signals(bool aloud) {
  handle_stop_signals(note_signal, aloud);
  // Ctrl-C also ends a `tee` that reads the messages, and the next one must not kill the run.
  std::signal(SIGPIPE, SIG_IGN);
}

int stop_signal() { return noted_signal; }

}  // namespace sparsetrain::command
