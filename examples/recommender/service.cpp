#include "service.hpp"

#include <sys/socket.h>

#include <functional>
#include <utility>

namespace recommender {
namespace {

using httplib::Request;
using httplib::Response;

void reply(Response& response, int status, const nlohmann::json& body) {
  response.status = status;
  // Ids and messages quote files and requests, which need not be UTF-8.
  const std::string text = body.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  response.set_content(text + '\n', "application/json");
}

void refuse(Response& response, int status, const std::string& message) {
  reply(response, status, {{"error", message}});
}

nlohmann::json describe(const sparsetrain::Predictor& predictor) {
  return {{"features", predictor.features()}, {"outputs", predictor.outputs()}};
}

sparsetrain::Predictor open_retriever(const Settings& settings) {
  return sparsetrain::Predictor::open(settings.model, {.index = settings.index});
}

std::optional<sparsetrain::Predictor> open_ranker(const Settings& settings) {
  if (settings.ranker.empty()) return {};
  auto ranker = sparsetrain::Predictor::open(settings.ranker);
  for (sparsetrain::Index i = 0; i < ranker.fields() && ranker.outputs() == 1; ++i) {
    if (ranker.field_name(i) == settings.stages.item_column) return ranker;
  }
  throw sparsetrain::InputError(
      settings.ranker + ": a ranker is a model of a table, with one output and the column \"" +
      settings.stages.item_column + "\". Name another with --item-column.");
}

/// Turns away what no route takes, whose body the server would otherwise read whole.
httplib::Server::HandlerResponse screen(const Request& request, Response& response) {
  const std::string route = request.method + ' ' + request.path;
  if (route != "POST /recommend" && route != "POST /reload" && route != "GET /model") {
    refuse(response, 404, "the routes are POST /recommend, POST /reload and GET /model.");
  } else if (request.is_multipart_form_data()) {
    refuse(response, 415, "send JSON as the body, and not in a form.");
  } else {
    return httplib::Server::HandlerResponse::Unhandled;
  }
  response.set_header("Connection", "close");
  return httplib::Server::HandlerResponse::Handled;
}

/// The server's own limit misses bodies that come in chunks or compressed, so this one counts what
/// they unpack to. The excess is read and dropped, so that the connection can go on.
httplib::Server::HandlerWithContentReader with_body(
    std::size_t max_bytes, std::function<void(const std::string&, Response&)> handle) {
  return [max_bytes, handle = std::move(handle)](const Request& request, Response& response,
                                                 const httplib::ContentReader& read) {
    std::string body;
    const auto keep = [&](const char* bytes, std::size_t count) {
      if (body.size() <= max_bytes) body.append(bytes, count);
      return true;
    };
    const bool has_body =
        request.has_header("Content-Length") || request.has_header("Transfer-Encoding");
    if (has_body && !read(keep)) {
      refuse(response, 400, "the body is cut short or wrongly encoded.");
      response.set_header("Connection", "close");
    } else if (body.size() > max_bytes) {
      refuse(response, 413,
             "the body is over " + std::to_string(max_bytes) + " bytes. Send a shorter history.");
    } else {
      handle(body, response);
    }
  };
}

void report_exception(const Request& /*request*/, Response& response, std::exception_ptr thrown) {
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const sparsetrain::InputError& error) {
    refuse(response, 400, error.what());
  } catch (const std::exception& error) {
    refuse(response, 500, error.what());
  }
}

}  // namespace

Service::Service(Settings settings)
    : settings_(std::move(settings)), live_(open_retriever(settings_)) {
  if (const auto ranker = open_ranker(settings_)) ranker_.emplace(*ranker);
  // A connection holds a thread. Where there are more, they take turns of this many requests.
  constexpr std::size_t kRequestsInTurn = 100;
  server_.new_task_queue = [this] { return new httplib::ThreadPool(settings_.connections); };
  server_.set_keep_alive_max_count(kRequestsInTurn);
  server_.set_tcp_nodelay(true);
  add_routes();
  bind();
}

void Service::add_routes() {
  const auto answer = [this](const std::string& body, Response& response) {
    const auto ranker = ranker_ ? std::optional(ranker_->get()) : std::nullopt;
    reply(response, 200, recommend(live_.get(), ranker, body, settings_.stages));
  };
  const auto swap = [this](const std::string& /*body*/, Response& response) { reload(response); };
  server_.Post("/recommend", with_body(settings_.max_bytes, answer));
  server_.Post("/reload", with_body(settings_.max_bytes, swap));
  server_.Get("/model", [this](const Request& /*request*/, Response& response) {
    reply(response, 200, describe(live_.get()));
  });
  server_.set_pre_routing_handler(screen);
  server_.set_exception_handler(report_exception);
}

void Service::bind() {
  // In place of the default, SO_REUSEPORT, with which a second service would share the port.
  server_.set_socket_options([this](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    socket_ = socket;
  });
  port_ = static_cast<int>(settings_.port);
  if (port_ == 0) {
    port_ = server_.bind_to_any_port(settings_.host);
  } else if (!server_.bind_to_port(settings_.host, port_)) {
    port_ = -1;
  }
  // The server's own queue holds five connections, and one that finds it full waits for a second.
  if (port_ < 0 || listen(socket_, SOMAXCONN) != 0) {
    throw sparsetrain::Error("cannot listen on " + settings_.host + ", port " +
                             std::to_string(settings_.port) + ". Choose another --host or --port.");
  }
}

void Service::reload(Response& response) {
  // One at a time, or an older file could replace a newer one.
  const std::lock_guard lock(reloading_);
  try {
    const auto next = open_retriever(settings_);
    if (const auto ranker = open_ranker(settings_); ranker && ranker_) ranker_->replace(*ranker);
    live_.replace(next);
    reply(response, 200, describe(next));
  } catch (const std::exception& error) {
    refuse(response, 500, std::string("the old model goes on serving: ") + error.what());
  }
}

}  // namespace recommender
