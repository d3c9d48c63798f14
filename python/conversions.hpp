#pragma once

#include <pybind11/pybind11.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sparsetrain/model.hpp"
#include "sparsetrain/text.hpp"
#include "sparsetrain/views.hpp"

// How arguments and results cross between Python and the library.

namespace binding {

namespace py = pybind11;
namespace st = sparsetrain;

template <class T>
T number(const py::dict& options, const char* key) {
  const py::object value = options[key];
  try {
    return value.cast<T>();
  } catch (const py::cast_error&) {
    const char* kind = std::is_integral_v<T> ? "an integer in range" : "a number";
    throw py::type_error(py::str("{} must be {}, not {!r}.").format(key, kind, value));
  }
}

inline bool flag(const py::dict& options, const char* key) { return py::bool_(options[key]); }

template <class T>
std::span<T> span_of(const py::buffer_info& buffer) {
  if (buffer.itemsize != sizeof(T) || PyBuffer_IsContiguous(buffer.view(), 'C') == 0) {
    throw py::type_error("an array is not contiguous, or has elements of the wrong size");
  }
  return {static_cast<T*>(buffer.ptr), static_cast<std::size_t>(buffer.size)};
}

inline std::vector<std::string> texts_of(const py::handle& list) {
  std::vector<std::string> texts;
  for (const py::handle text : list) texts.push_back(text.cast<std::string>());
  return texts;
}

inline py::list printable_list(const std::vector<std::string>& texts) {
  py::list list;
  for (const std::string& text : texts) list.append(st::printable(text));
  return list;
}

inline ArrowArrayStream* stream_in(const py::capsule& capsule) {
  void* const stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
  if (stream == nullptr) throw py::error_already_set();
  return static_cast<ArrowArrayStream*>(stream);
}

/// A data set, and the hold on the arrays that it views.
class Rows {
 public:
  Rows(const st::Schema& schema, const py::tuple& features, const py::object& labels,
       const py::object& weights, bool already_hashed) {
    const st::SparseView feature_view = matrix(features);
    const st::LabelView label_view = labels.is_none() ? st::LabelView{} : matrix(labels);
    st::ViewOptions options{.task = schema.task, .model = schema, .already_hashed = already_hashed};
    if (!weights.is_none()) options.sample_weights = reals(weights);
    const py::gil_scoped_release release;
    dataset_ = std::make_unique<st::Dataset>(st::view_dataset(feature_view, label_view, options));
  }

  explicit Rows(st::Dataset data) : dataset_(std::make_unique<st::Dataset>(std::move(data))) {}

  const st::Dataset& dataset() const { return *dataset_; }

 private:
  template <class Narrow, class Wide>
  std::variant<std::span<const Narrow>, std::span<const Wide>> held(const py::buffer& array) {
    const py::buffer_info& buffer = buffers_.emplace_back(array.request());
    if (buffer.itemsize == sizeof(Narrow)) return span_of<const Narrow>(buffer);
    return span_of<const Wide>(buffer);
  }

  st::IndexSpan integers(const py::object& array) {
    return held<std::int32_t, std::int64_t>(array);
  }
  st::RealSpan reals(const py::object& array) { return held<float, double>(array); }

  st::SparseView matrix(const py::tuple& parts) {
    return {parts[0].cast<st::Index>(), integers(parts[1]), integers(parts[2]), reals(parts[3])};
  }

  std::vector<py::buffer_info> buffers_;
  std::unique_ptr<st::Dataset> dataset_;
};

/// Adds what recommender.cpp has.
void bind_recommender(py::module_& module, py::class_<Rows>& rows, py::class_<st::Model>& model);

}  // namespace binding
