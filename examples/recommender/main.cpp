#include <getopt.h>

#include <array>
#include <charconv>
#include <iostream>
#include <sparsetrain/text.hpp>
#include <string>
#include <string_view>

#include "service.hpp"

namespace {

using sparsetrain::InputError;

constexpr const char* kUsage = R"(Usage: recommender MODEL [OPTIONS]
  --host ADDRESS    where to listen (127.0.0.1)
  --port N          0 takes any free port (8080)
  --max-bytes N     the longest body of a request (65536)
  --max-k N         the most items in a reply (100)
  --connections N   how many are served at once (64)
  --index           searches the model's index, in place of scoring every item
  --ranker FILE     a model of a table, which reorders the best items
  --item-column C   the ranker's column of item ids (item)
  --shortlist N     how many items it reorders (200)
)";

std::size_t read_number(const std::string& flag, std::string_view text, std::size_t least,
                        std::size_t greatest) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < least || number > greatest) {
    throw InputError(flag + " must be a whole number from " + std::to_string(least) + " to " +
                     std::to_string(greatest) + '.');
  }
  return number;
}

/// Empty if they ask for help.
std::optional<recommender::Settings> read_flags(int argc, char** argv) {
  const std::array<option, 11> flags{{{"host", required_argument, nullptr, 'a'},
                                      {"port", required_argument, nullptr, 'p'},
                                      {"max-bytes", required_argument, nullptr, 'b'},
                                      {"max-k", required_argument, nullptr, 'k'},
                                      {"connections", required_argument, nullptr, 'c'},
                                      {"index", no_argument, nullptr, 'i'},
                                      {"ranker", required_argument, nullptr, 'r'},
                                      {"item-column", required_argument, nullptr, 'n'},
                                      {"shortlist", required_argument, nullptr, 's'},
                                      {"help", no_argument, nullptr, 'h'},
                                      {}}};
  recommender::Settings settings;
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", flags.data(), nullptr)) != -1;) {
    if (flag == 'h') return {};
    if (flag == '?') throw InputError("see --help.");
    if (flag == 'a') settings.host = optarg;
    if (flag == 'p') settings.port = read_number("--port", optarg, 0, 65535);
    if (flag == 'b') settings.max_bytes = read_number("--max-bytes", optarg, 1, 1 << 30);
    if (flag == 'i') settings.index = true;
    if (flag == 'r') settings.ranker = optarg;
    if (flag == 'n') settings.stages.item_column = optarg;
    if (flag == 's') settings.stages.shortlist = read_number("--shortlist", optarg, 1, 1'000'000);
    if (flag == 'k') settings.stages.max_k = read_number("--max-k", optarg, 1, 1'000'000);
    if (flag == 'c') settings.connections = read_number("--connections", optarg, 1, 4096);
  }
  if (settings.host.empty()) throw InputError("--host is empty. Give an address.");
  if (optind != argc - 1) throw InputError("name one model file; see --help.");
  settings.model = argv[optind];
  return settings;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::optional<recommender::Settings> settings = read_flags(argc, argv);
    if (!settings) {
      std::cout << kUsage;
      return 0;
    }
    recommender::Service service(*settings);
    std::cout << "Listening on http://" << settings->host << ':' << service.port() << '\n'
              << std::flush;
    service.run();
    throw sparsetrain::Error("the socket has failed.");
  } catch (const std::exception& error) {
    std::cerr << "recommender: " << sparsetrain::printable(error.what()) << '\n';
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
  }
}
