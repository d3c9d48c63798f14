// Stream capture and graph replay.
#include <algorithm>

#include "streams.hpp"

namespace cuda_double {
namespace {

struct Graph {
  int device;
  std::vector<GraphNode> nodes;
  Frontier end;  // The nodes that the origin stream had reached when the capture ended.
  Frontier last_launch{};
};

using Graphs = Handles<cudaGraph_t, Graph, cudaErrorInvalidValue>;
using Executables = Handles<cudaGraphExec_t, Graph, cudaErrorInvalidValue>;

bool all_lead_to(const std::vector<GraphNode>& nodes, const Frontier& end) {
  std::vector<bool> reached(nodes.size());
  for (const TaskId node : end) reached[node] = true;
  for (std::size_t node = nodes.size(); node-- > 0;) {
    if (!reached[node]) return false;
    for (const TaskId earlier : nodes[node].after) reached[earlier] = true;
  }
  return true;
}

std::int64_t longest_path(const std::vector<GraphNode>& nodes) {
  std::vector<std::int64_t> lengths;
  for (const GraphNode& node : nodes) {
    std::int64_t before = 0;
    for (const TaskId earlier : node.after) before = std::max(before, lengths[earlier]);
    lengths.push_back(before + 1);
  }
  return lengths.empty() ? 0 : std::ranges::max(lengths);
}

// Returns a task that follows all the graph's work.
TaskId replay(const Graph& graph, const Frontier& start) {
  Frontier tasks;
  const auto tasks_of = [&](const Frontier& nodes) {
    Frontier after = nodes.empty() ? start : Frontier{};
    for (const TaskId node : nodes) after.push_back(tasks[node]);
    return after;
  };
  for (const GraphNode& node : graph.nodes)
    tasks.push_back(node.operation(tasks_of(node.after), true));
  return add_task({.device = graph.device, .after = tasks_of(graph.end)});
}

}  // namespace
}  // namespace cuda_double

using namespace cuda_double;

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return runtime_call(__func__, [&] {
    Stream& stream = stream_at(handle);
    require(mode == cudaStreamCaptureModeThreadLocal, cudaErrorNotSupported,
            "the double captures in thread-local mode only");
    require(!stream.mark.capture, cudaErrorIllegalState, "the stream is already capturing");
    require_healthy(stream.device);
    stream.mark.capture =
        std::make_shared<Capture>(Capture{.origin = handle, .thread = std::this_thread::get_id()});
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return runtime_call(__func__, [&] {
    *graph = nullptr;
    const Stream& origin = stream_at(handle);
    const std::shared_ptr<Capture> capture = origin.mark.capture;
    require(capture != nullptr, cudaErrorIllegalState, "the stream is not capturing");
    require(capture->origin == handle, cudaErrorStreamCaptureUnmatched,
            "the capture began on another stream");
    require(capture->thread == std::this_thread::get_id(), cudaErrorStreamCaptureWrongThread,
            "the capture began on another thread");

    Graph captured{origin.device, std::exchange(capture->nodes, {}), origin.mark.nodes};
    capture->ended = true;
    for (auto& [other_handle, stream] : Streams::all()) {
      if (stream.mark.capture != capture) continue;
      stream.mark.capture = nullptr;
      stream.mark.nodes.clear();
    }
    if (capture->invalidated) fail(cudaErrorStreamCaptureInvalidated);
    require(all_lead_to(captured.nodes, captured.end), cudaErrorStreamCaptureUnjoined,
            "a forked stream was not joined");
    *graph = Graphs::add(std::move(captured));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return runtime_call(__func__, [&] {
    const Capture* capture = stream_at(handle).mark.capture.get();
    *status = capture == nullptr     ? cudaStreamCaptureStatusNone
              : capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                     : cudaStreamCaptureStatusActive;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return runtime_call(__func__, [&] {
    require(nodes == nullptr, cudaErrorNotSupported, "the double only counts nodes");
    *count = Graphs::at(graph).nodes.size();
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return runtime_call(__func__, [&] {
    require(flags == 0 || flags == cudaGraphInstantiateFlagUseNodePriority, cudaErrorNotSupported,
            "the double has no other instantiation flags");
    require_healthy(Graphs::at(graph).device);
    *executable = Executables::add(Graphs::at(graph));
    std::int64_t& longest = state<Counts>().longest_graph_path;
    longest = std::max(longest, longest_path(Graphs::at(graph).nodes));
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t handle) {
  return runtime_call(__func__, [&] {
    const Stream& stream = local_stream(handle);
    require(Executables::at(executable).device == stream.device, cudaErrorInvalidValue,
            "the graph was captured on another device");
    forbid_capture(stream.mark, cudaErrorStreamCaptureUnsupported, "the stream is capturing");
    require_healthy(stream.device);
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t handle) {
  return runtime_call(__func__, [&] {
    Graph& graph = Executables::at(executable);
    Stream& stream = local_stream(handle);
    require(graph.device == stream.device, cudaErrorInvalidValue,
            "the graph was captured on device {}, and the stream belongs to device {}",
            graph.device, stream.device);
    forbid_capture(stream.mark, cudaErrorStreamCaptureUnsupported, "the stream is capturing");
    require_healthy(stream.device);
    // Launches of one executable never overlap, whichever streams they are on.
    merge(stream.mark.tasks, graph.last_launch);
    stream.mark.tasks = graph.last_launch = {replay(graph, stream.mark.tasks)};
    ++state<Counts>().graph_launches;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call(__func__, [&] { Graphs::remove(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtime_call(__func__, [&] { Executables::remove(executable); });
}
