#include "streams.hpp"

#include "memory.hpp"

namespace cuda_double {
namespace {

struct Event {
  int device;
  Mark mark{};
  bool recorded = false;
};

using Events = Handles<cudaEvent_t, Event, cudaErrorInvalidResourceHandle>;

void require_valid_capture(const Mark& mark) {
  if (mark.capture && mark.capture->invalidated) fail(cudaErrorStreamCaptureInvalidated);
}

// What the host may wait for.
struct Goal {
  int device;
  Frontier tasks;
};

Goal goal_of(cudaStream_t handle) {
  const Stream& stream = stream_at(handle);
  forbid_capture(stream.mark, cudaErrorStreamCaptureUnsupported, "the stream is capturing");
  forbid_capturing_thread();
  return {stream.device, stream.mark.tasks};
}

Goal goal_of(cudaEvent_t handle) {
  const Event& event = Events::at(handle);
  forbid_capture(event.mark, cudaErrorCapturedEvent, "the event was last recorded in a capture");
  forbid_capturing_thread();
  return {event.device, event.mark.tasks};
}

template <typename Handle>
cudaError_t synchronize(const char* name, Handle handle) {
  return runtime_call(name, [&] {
    const Goal goal = goal_of(handle);
    wait_for(goal.device, goal.tasks);
    require_healthy(goal.device);
  });
}

template <typename Handle>
cudaError_t query(const char* name, Handle handle) {
  bool ready = false;
  const cudaError_t error = runtime_call(name, [&] {
    const Goal goal = goal_of(handle);
    ++state<Counts>().queries;
    // Dawdling makes the caller's polling loop go round.
    if (is_complete(goal.tasks) || coin_flip()) {
      ready = advance(goal.device, goal.tasks);
      if (!ready) let_others_run();
    }
    require_healthy(goal.device);
  });
  return error == cudaSuccess && !ready ? cudaErrorNotReady : error;
}

void wait_on_captured(Mark& waiter, const Mark& awaited) {
  require(!awaited.capture->ended, cudaErrorCapturedEvent,
          "the event was last recorded in a capture that has ended");
  if (waiter.capture != awaited.capture) {
    forbid_capture(waiter, cudaErrorStreamCaptureMerge, "the event belongs to another capture");
  }
  require_valid_capture(awaited);
  waiter.capture = awaited.capture;
  merge(waiter.nodes, awaited.nodes);
}

}  // namespace

Stream& stream_at(cudaStream_t handle) {
  require(handle != nullptr && handle != cudaStreamLegacy && handle != cudaStreamPerThread,
          cudaErrorInvalidResourceHandle, "a default stream is used");
  Stream& stream = Streams::at(handle);
  require(!stream.awaits_nccl, cudaErrorIllegalState,
          "the stream is used while an NCCL call on it is still ncclInProgress");
  return stream;
}

Stream& local_stream(cudaStream_t handle) {
  Stream& stream = stream_at(handle);
  require(stream.device == current_device(), cudaErrorInvalidResourceHandle,
          "the stream belongs to device {}, but device {} is current", stream.device,
          current_device());
  return stream;
}

void submit(Stream& stream, Operation operation) {
  require_healthy(stream.device);
  Mark& mark = stream.mark;
  require_valid_capture(mark);
  if (mark.capture) {
    mark.capture->nodes.push_back({std::move(operation), mark.nodes});
    mark.nodes = {mark.capture->nodes.size() - 1};
  } else {
    mark.tasks = {operation(mark.tasks, false)};
  }
}

void submit(Stream& stream, const char* name, const std::vector<Extent>& extents,
            const std::function<void()>& run) {
  // Shared, so that a replay does not copy the call's arguments again.
  const auto work = std::make_shared<const std::function<void()>>([extents, run] {
    require_still_live(extents);
    run();
  });
  submit(stream, [name, device = stream.device, work](const Frontier& after, bool /*replayed*/) {
    return add_task({.name = name, .device = device, .after = after, .run = [work] { (*work)(); }});
  });
}

void forbid_capture(const Mark& mark, cudaError_t code, const char* misuse) {
  if (!mark.capture) return;
  mark.capture->invalidated = true;
  fail(code, misuse);
}

void forbid_capturing_thread() {
  for (const auto& [handle, stream] : Streams::all()) {
    if (stream.mark.capture && stream.mark.capture->thread == std::this_thread::get_id()) {
      forbid_capture(stream.mark, cudaErrorStreamCaptureUnsupported, "this thread is capturing");
    }
  }
}

}  // namespace cuda_double

using namespace cuda_double;

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return runtime_call(__func__, [&] {
    require_healthy(current_device());
    require(flags == cudaStreamNonBlocking, cudaErrorNotSupported,
            "the double has non-blocking streams only");
    *handle = Streams::add({.device = current_device()});
  });
}

// A priority is a hint, which the double's random order never takes.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(handle, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return runtime_call(__func__, [&] {
    forbid_capture(stream_at(handle).mark, cudaErrorStreamCaptureUnsupported,
                   "the stream is capturing");
    Streams::remove(handle);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) { return synchronize(__func__, handle); }

cudaError_t cudaStreamQuery(cudaStream_t handle) { return query(__func__, handle); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream_handle, cudaEvent_t event_handle,
                                unsigned flags) {
  return runtime_call(__func__, [&] {
    Stream& stream = stream_at(stream_handle);
    const Event& event = Events::at(event_handle);
    require(flags == cudaEventWaitDefault, cudaErrorNotSupported,
            "the double has no external events");
    require_healthy(stream.device);
    if (event.mark.capture) {
      wait_on_captured(stream.mark, event.mark);
    } else if (event.recorded) {
      forbid_capture(stream.mark, cudaErrorStreamCaptureIsolation,
                     "a capturing stream waits on an event recorded outside the capture");
      merge(stream.mark.tasks, event.mark.tasks);
    }
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  return runtime_call(__func__, [&] {
    require_healthy(current_device());
    require((flags & ~unsigned{cudaEventDisableTiming | cudaEventBlockingSync}) == 0,
            cudaErrorNotSupported, "the double has no event flags {:#x}", flags);
    *handle = Events::add({.device = current_device()});
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event_handle, cudaStream_t stream_handle) {
  return runtime_call(__func__, [&] {
    const Stream& stream = stream_at(stream_handle);
    Event& event = Events::at(event_handle);
    require(event.device == stream.device, cudaErrorInvalidResourceHandle,
            "the event belongs to device {}, and the stream to device {}", event.device,
            stream.device);
    require_healthy(stream.device);
    require_valid_capture(stream.mark);
    event.mark = stream.mark;
    event.recorded = true;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t handle) { return synchronize(__func__, handle); }

cudaError_t cudaEventQuery(cudaEvent_t handle) { return query(__func__, handle); }

cudaError_t cudaEventDestroy(cudaEvent_t handle) {
  return runtime_call(__func__, [&] { Events::remove(handle); });
}
