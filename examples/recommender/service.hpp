#pragma once

#include <httplib.h>

#include <cstddef>
#include <mutex>
#include <optional>
#include <sparsetrain/predictor.hpp>
#include <string>

#include "recommend.hpp"

namespace recommender {

struct Settings {
  std::string model{};
  std::string host = "127.0.0.1";
  std::size_t port = 8080;
  std::size_t max_bytes = 65536;
  std::size_t connections = 64;
  bool index = false;
  std::string ranker{};
  Stages stages{};
};

/// Answers HTTP requests with the current model.
class Service {
 public:
  /// Opens the models and takes the port. Throws a sparsetrain::Error.
  explicit Service(Settings settings);

  int port() const { return port_; }

  /// Returns only if the socket fails.
  void run() { server_.listen_after_bind(); }

 private:
  void add_routes();
  void bind();
  void reload(httplib::Response& response);

  Settings settings_;
  sparsetrain::LivePredictor live_;
  std::optional<sparsetrain::LivePredictor> ranker_;
  std::mutex reloading_;
  httplib::Server server_;
  int socket_ = -1;
  int port_ = 0;
};

}  // namespace recommender
