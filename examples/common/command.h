#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <iostream>

#include "examples/common/decoder.h"

namespace examples {

// Parses the command line and does the work. Returns the exit status: 2 for bad usage or bad input, and 1 for
// a failed run. Under mpirun each process is one rank, and only rank 0 prints.
inline int run_command(CLI::App& app, int argc, char** argv, const std::function<void(const Ranks&)>& work) {
  Ranks ranks;
  app.add_option("--threads", ranks.options.threads,
                 "The total over a process's ranks; one a core by default")
      ->check(CLI::Range(1, 4096).description(""));
  app.add_option("--timeout", ranks.options.timeout_seconds,
                 "The seconds that a rank waits for another; 0 is for ever")
      ->capture_default_str();
  const auto fail = [&](const std::exception& error, int status) {
    if (ranks.job) ranks.job->abort(error);
    std::cerr << app.get_name() << ": error: " << error.what() << "\n";
    return status;
  };
  try {
    app.parse(argc, argv);
    ranks.job = pirogue::Job::launched(ranks.options.timeout_seconds);
    if (!ranks.has_first()) {
      std::cout.rdbuf(nullptr);
      std::cerr.rdbuf(nullptr);
    }
    work(ranks);
    return 0;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return fail(error, 2);
  } catch (const pirogue::Error& error) {
    return fail(error, error.kind() == pirogue::Error::Kind::BadInput ? 2 : 1);
  } catch (const std::exception& error) {
    return fail(error, 1);
  }
}

}  // namespace examples
