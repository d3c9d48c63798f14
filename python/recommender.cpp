// The part of sparsetrain._core that is for recommenders: logs, rankings and vectors.

#include "conversions.hpp"
#include "sparsetrain/retrieval.hpp"

namespace binding {
namespace {

Rows read_log(const py::capsule& stream, const py::dict& columns, const st::Schema* model,
              bool trains) {
  const auto text = [&](const char* key) { return columns[key].cast<std::string>(); };
  st::DataOptions options{.allow_unknown = true,
                          .columns = {.time = text("time"),
                                      .user = text("user"),
                                      .item = text("item"),
                                      .value = text("value"),
                                      .half_life = text("half_life"),
                                      .keeps_times = flag(columns, "keeps_times")},
                          .learns_values = trains,
                          .skips_target = !trains};
  if (model != nullptr) options.model = *model;
  ArrowArrayStream* const batches = stream_in(stream);
  const py::gil_scoped_release release;
  return Rows(st::load_table(batches, options));
}

st::RetrievalOptions retrieval_options(const py::dict& given) {
  const auto has = [&](const char* key) { return given.contains(key) && !given[key].is_none(); };
  st::RetrievalOptions options;
  if (has("k")) options.top_k = number<st::Index>(given, "k");
  if (has("only")) options.only = texts_of(given["only"]);
  if (has("exclude")) options.except = texts_of(given["exclude"]);
  if (has("n_jobs")) options.threads = number<int>(given, "n_jobs");
  options.include_seen = has("include_seen") && flag(given, "include_seen");
  options.approximate = has("approximate") && flag(given, "approximate");
  options.logits = has("logits") && flag(given, "logits");
  return options;
}

template <class T>
py::bytearray bytes_of(const std::vector<T>& values) {
  return {values.empty() ? "" : reinterpret_cast<const char*>(values.data()),
          values.size() * sizeof(T)};
}

/// As _core.pyi's _Predictions.
template <class Predict>
py::tuple predicted(const py::dict& given, const Predict& predict) {
  const st::RetrievalOptions options = retrieval_options(given);
  st::Predictions found;
  {
    const py::gil_scoped_release release;
    found = predict(options);
  }
  py::list ids;
  for (const std::string& id : found.row_ids) ids.append(py::bytes(id));
  return py::make_tuple(found.outputs, bytes_of(found.values), bytes_of(found.items), ids,
                        printable_list(found.warnings));
}

py::dict build_index(const std::string& model, const Rows* rows, double recall, int threads) {
  st::IndexOptions options{.recall = recall, .threads = threads};
  if (rows != nullptr) options.data = rows->dataset();
  options.on_progress = [](st::Index, st::Index) {
    const py::gil_scoped_acquire acquire;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  };
  st::IndexReport report;
  {
    const py::gil_scoped_release release;
    report = st::build_index(model, options);
  }
  return py::dict(py::arg("recall") = report.recall, py::arg("queries") = report.queries,
                  py::arg("approximate_seconds") = report.approximate_seconds,
                  py::arg("exact_seconds") = report.exact_seconds);
}

}  // namespace

void bind_recommender(py::module_& module, py::class_<Rows>& rows, py::class_<st::Model>& model) {
  using Options = const st::RetrievalOptions&;
  using Served = const st::Predictor&;
  rows.def_static("of_log", &read_log)
      .def("schema", [](const Rows& log) { return log.dataset().schema(); })
      .def("columns_in_use", [](const Rows& log) {
        py::list names;
        for (const st::ColumnSummary& field : log.dataset().fields()) {
          if (field.role != "ignored") names.append(field.name);
        }
        return names;
      });
  model.def("recommend", [](st::Model& self, const Rows& log, const py::dict& given) {
    return predicted(given, [&](Options options) { return self.predict(log.dataset(), options); });
  });
  py::class_<st::Predictor>(module, "Predictor")
      .def(py::init([](const std::string& path, bool index) {
        const py::gil_scoped_release release;
        return st::Predictor::open(path, {.index = index});
      }))
      .def("recommend",
           [](Served self, const Rows& log, const py::dict& given) {
             return predicted(
                 given, [&](Options options) { return recommend(self, log.dataset(), options); });
           })
      .def("similar_items",
           [](Served self, const py::object& items, const py::dict& given) {
             const auto names = items.is_none() ? std::nullopt : std::optional(texts_of(items));
             return predicted(given,
                              [&](Options options) { return similar_items(self, names, options); });
           })
      .def("user_vectors",
           [](Served self, const Rows& log, const py::dict& given) {
             return predicted(given, [&](Options options) {
               return user_vectors(self, log.dataset(), options);
             });
           })
      .def("item_vectors",
           [](Served self, const py::dict& given) {
             return predicted(given, [&](Options options) { return item_vectors(self, options); });
           })
      .def("score_candidates", [](Served self, const py::capsule& context,
                                  const py::capsule& candidates, const py::dict& given) {
        ArrowArrayStream* const shared = stream_in(context);
        ArrowArrayStream* const own = stream_in(candidates);
        return predicted(
            given, [&](Options options) { return score_candidates(self, shared, own, options); });
      });
  module.def("build_index", &build_index);
}

}  // namespace binding
