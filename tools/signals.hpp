#pragma once

// The stop signals are SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2 and SIGXCPU. Those that the
// process was told to ignore stay ignored.

namespace sparsetrain::command {

/// From now on a stop signal removes the temporary files, says so if `aloud`, and ends the process
/// as usual.
void end_on_stop_signals(bool aloud);

/// From now on a stop signal is only noted and, if `aloud`, acknowledged. A second ends the
/// process.
void note_stop_signals(bool aloud);

/// The one that came, or 0.
int stop_signal();

inline int exit_status_for(int signal) { return 128 + signal; }

}  // namespace sparsetrain::command
