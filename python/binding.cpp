// The extension sparsetrain._core, which _core.pyi describes. Arrays cross by the buffer protocol,
// so that one build serves every release of NumPy.

#include <pybind11/pybind11.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>
#include <sstream>

#include "conversions.hpp"
#include "sparsetrain/errors.hpp"
#include "sparsetrain/model.hpp"
#include "sparsetrain/names.hpp"
#include "sparsetrain/option_table.hpp"
#include "sparsetrain/predictor.hpp"
#include "sparsetrain/text.hpp"
#include "sparsetrain/trainer.hpp"
#include "sparsetrain/views.hpp"

namespace {

using namespace binding;  // NOLINT(google-build-using-namespace)

template <class Enum, std::size_t N>
Enum named(const py::object& value, const char* key, const st::Names<Enum, N>& names) {
  py::list known;
  for (const auto& [name, meaning] : names) {
    if (py::str(name).equal(value)) return meaning;
    known.append(name);
  }
  throw py::value_error(py::str("{} must be one of {}, not {!r}.").format(key, known, value));
}

/// Takes the parameters that the library's table names, and passes over the others and any None.
st::AllOptions all_options(const py::dict& parameters) {
  st::AllOptions all;
  for (const st::Option& option : st::option_table()) {
    const py::object value = parameters.attr("get")(option.python);
    if (value.is_none()) continue;
    if ((option.value_name == "X" || option.value_name == "N") &&
        PyNumber_Check(value.ptr()) == 0) {
      throw py::type_error(py::str("{} must be a number, not {!r}.").format(option.python, value));
    }
    const bool is_switch = option.value_name.empty();
    option.set(all, is_switch ? (py::bool_(value) ? "true" : "false")
                              : py::str(value).cast<std::string>());
  }
  return all;
}

py::dict parameter_names() {
  py::dict names;
  for (const st::Option& option : st::option_table()) names[py::str(option.flag)] = option.python;
  return names;
}

st::Schema new_schema(st::Index features, const py::object& task, const py::list& classes,
                      st::Index label_columns, const py::dict& metadata) {
  st::Schema schema{features, named(task, "task", st::kTaskNames), {}, label_columns};
  for (const py::handle name : classes) schema.classes.push_back(name.cast<std::string>());
  for (const auto& [key, text] : metadata)
    schema.metadata[key.cast<std::string>()] = text.cast<std::string>();
  return schema;
}

py::dict metadata_of(const st::Schema& schema) {
  py::dict metadata;
  for (const auto& [key, text] : schema.metadata) metadata[py::str(key)] = text;
  return metadata;
}

py::list hashed_columns(const st::Schema& schema, const py::list& ids) {
  py::list columns;
  for (const std::int32_t column : st::hashed_columns(schema, texts_of(ids)))
    columns.append(column);
  return columns;
}

py::list output_names(const st::Schema& schema) {
  py::list names;
  for (const std::string& name : schema.classes) names.append(py::bytes(name));
  for (st::Index i = 0; i < schema.label_columns; ++i)
    names.append(py::bytes(schema.output_name(i)));
  return names;
}

/// Holds back what Python raises during a fit or an update, so that the library can stop in order.
class Interruption {
 public:
  /// Taking the GIL can mean a wait for another thread, so it looks for signals only now and then.
  bool has_come() {
    if (!raised_ && Clock::now() >= next_look_) {
      run([] {
        if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      });
      next_look_ = Clock::now() + std::chrono::milliseconds(100);
    }
    return raised_.has_value();
  }

  void run(const std::function<void()>& python) {
    const py::gil_scoped_acquire acquire;
    try {
      python();
    } catch (const py::error_already_set& error) {
      raised_ = error;
    }
  }

  void raise_if_any() const {
    if (raised_) throw py::error_already_set(*raised_);
  }
  py::object exception() const { return raised_ ? raised_->value() : py::none(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point next_look_;
  std::optional<py::error_already_set> raised_;
};

/// A data frame's features.
class Table {
 public:
  Table(const py::capsule& stream, const py::dict& columns, const st::Schema* model) {
    st::DataOptions options{.hash_features = number<st::Index>(columns, "hash_features"),
                            .skips_target = true};
    if (model != nullptr) options.model = *model;
    options.columns = {.categorical = texts_of(columns["categorical"]),
                       .numeric = texts_of(columns["numeric"]),
                       .lists = texts_of(columns["lists"]),
                       .text = texts_of(columns["text"]),
                       .ignore = texts_of(columns["ignore"]),
                       .min_count = number<st::Index>(columns, "min_count")};
    ArrowArrayStream* const batches = stream_in(stream);
    const py::gil_scoped_release release;
    dataset_ = std::make_unique<st::Dataset>(st::load_table(batches, options));
  }

  const st::Dataset& dataset() const { return *dataset_; }

  /// Calls `copy` with a view of the offsets, then the indices and then the values.
  py::tuple arrays(const py::function& copy) const {
    const auto copied = [&](auto span) {
      static constexpr typename decltype(span)::value_type kNothing{};
      return copy(py::memoryview::from_buffer(span.empty() ? &kNothing : span.data(),
                                              {std::ssize(span)}, {py::ssize_t{sizeof(span[0])}}));
    };
    const st::SparseView features = st::features_of(*dataset_);
    return py::make_tuple(features.columns, std::visit(copied, features.offsets),
                          std::visit(copied, features.indices),
                          std::visit(copied, features.values));
  }

 private:
  std::unique_ptr<st::Dataset> dataset_;
};

std::string json_of(const st::History& history) {
  std::ostringstream text;
  write_json(text, history);
  return text.str();
}

py::tuple fit(st::Trainer& trainer, const Rows& rows, const py::dict& options,
              const py::function& after_epoch) {
  std::string monitor;
  bool stops = false;
  Interruption interruption;
  const auto on_epoch = [&](const st::Epoch& epoch) {
    interruption.run([&] {
      py::object score = py::none();
      if (const auto& found = epoch.validation) {
        const std::string name = monitor.substr(std::size("val_") - 1);
        score = py::float_(name == "loss" ? -found->loss : found->metrics.at(name));
      }
      stops = after_epoch(epoch.loss, score).cast<bool>();
    });
  };
  st::FitOptions all = all_options(options).fit;
  if (options.contains("given")) all.untuned = texts_of(options["given"]);

  all.on_start = [&](const st::FitPlan& plan) { monitor = plan.monitor; };
  all.on_epoch = on_epoch;
  all.should_stop = [&] { return stops; };
  all.should_interrupt = [&] { return interruption.has_come(); };
  st::History history;
  try {
    const py::gil_scoped_release release;
    history = trainer.fit(rows.dataset(), all);
    if (!history.epochs.empty()) trainer.end_fit();
    monitor = history.plan.monitor;
    if (all.tune > 0) std::ranges::for_each(history.epochs, on_epoch);
  } catch (const st::FitError& error) {
    if (error.history().best_epoch == 0) throw;
    return py::make_tuple(printable_list(error.history().plan.warnings),
                          py::handle(PyExc_RuntimeError)(st::printable(error.what())),
                          json_of(error.history()));
  } catch (const st::Error&) {
    interruption.raise_if_any();
    throw;
  }
  if (history.epochs.empty()) interruption.raise_if_any();
  return py::make_tuple(printable_list(history.plan.warnings), interruption.exception(),
                        json_of(history));
}

double update(st::Trainer& trainer, const Rows& rows, st::Index batch_size) {
  Interruption interruption;
  double loss = 0;
  try {
    const py::gil_scoped_release release;
    loss = trainer.update(rows.dataset(), batch_size, [&] { return interruption.has_come(); }).loss;
  } catch (const st::Error&) {
    interruption.raise_if_any();
    throw;
  }
  interruption.raise_if_any();
  return loss;
}

// Each piece is freed as it is copied, so the file is not held twice.
py::bytes file_of(const st::Trainer& trainer, bool checkpoint) {
  std::deque<std::string> pieces;
  std::size_t size = 0;
  {
    const py::gil_scoped_release release;
    const st::ByteWriter keep = [&](std::string_view bytes) {
      size += pieces.emplace_back(bytes).size();
    };
    checkpoint ? trainer.write_checkpoint(keep) : trainer.write(keep);
  }
  auto file = py::reinterpret_steal<py::bytes>(
      PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size)));
  if (!file) throw py::error_already_set();
  for (char* to = PyBytes_AsString(file.ptr()); !pieces.empty(); pieces.pop_front()) {
    to = std::ranges::copy(pieces.front(), to).out;
  }
  return file;
}

void save_file(const std::string& path, const py::iterable& pieces, const std::string& like) {
  const py::gil_scoped_release release;
  const auto contents = [&](const st::ByteWriter& to) {
    const py::gil_scoped_acquire acquire;
    for (const py::handle piece : pieces) {
      const py::buffer_info buffer = piece.cast<py::buffer>().request();
      const std::span bytes = span_of<const char>(buffer);
      const py::gil_scoped_release while_writing;
      to({bytes.data(), bytes.size()});
    }
  };
  st::save_file(path, contents, like);
}

// os.memfd_create is missing from the builds of Python that were made for an old glibc.
int memory_file() {
  const int descriptor = memfd_create("sparsetrain", MFD_CLOEXEC);
  if (descriptor >= 0) return descriptor;
  PyErr_SetFromErrno(PyExc_OSError);
  throw py::error_already_set();
}

template <class T>
void copy_to(const py::buffer& array, const std::vector<T>& values) {
  const py::buffer_info buffer = array.request(true);
  if (buffer.size != std::ssize(values)) throw py::value_error("an array has the wrong size");
  std::ranges::copy(values, span_of<T>(buffer).begin());
}

template <class Scorer>
void predict(Scorer& model, const Rows& rows, const py::dict& options, const py::buffer& values,
             const py::buffer& items) {
  const st::PredictOptions all{
      .top_k = number<st::Index>(options, "k"),
      .exclude_seen = flag(options, "exclude_seen"),
      .logits = flag(options, "logits"),
      .include_seen = number<st::Index>(options, "k") > 0 && !flag(options, "exclude_seen")};
  st::Predictions predictions;
  {
    const py::gil_scoped_release release;
    predictions = model.predict(rows.dataset(), all);
  }
  copy_to(values, predictions.values);
  copy_to(items, predictions.items);
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature.
void translate(std::exception_ptr thrown) {
  try {
    if (thrown) std::rethrow_exception(thrown);
  } catch (const st::InputError& error) {
    PyErr_SetString(PyExc_ValueError, st::printable(error.what()).c_str());
  } catch (const st::Error& error) {
    PyErr_SetString(PyExc_RuntimeError, st::printable(error.what()).c_str());
  }
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  using Path = const std::string&;
  const py::call_guard<py::gil_scoped_release> without_gil;
  py::register_local_exception_translator(translate);
  module.attr("version") = SPARSETRAIN_VERSION;

  py::class_<st::Schema>(module, "Schema")
      .def(py::init(&new_schema))
      .def_readonly("features", &st::Schema::features)
      .def_property_readonly(
          "task", [](const st::Schema& schema) { return name_of(schema.task, st::kTaskNames); })
      .def_property_readonly("metadata", &metadata_of)
      .def("fields",
           [](const st::Schema& schema) {
             py::dict roles;
             for (const st::ColumnSummary& field : schema.fields())
               roles[py::str(field.name)] = field.role;
             return roles;
           })
      .def("hashed_columns", &hashed_columns)
      .def("output_names", &output_names);

  py::class_<Rows> rows(module, "Rows");
  rows.def(
      py::init<const st::Schema&, const py::tuple&, const py::object&, const py::object&, bool>());

  py::class_<Table>(module, "Table")
      .def(py::init<const py::capsule&, const py::dict&, const st::Schema*>())
      .def("arrays", &Table::arrays)
      .def("schema",
           [](const Table& table, const st::Schema& outputs, const py::list& target) {
             return st::with_features_of(table.dataset(), outputs, texts_of(target));
           })
      .def("notes", [](const Table& table) { return printable_list(table.dataset().notes()); })
      .def("warnings",
           [](const Table& table) { return printable_list(table.dataset().warnings()); });

  py::class_<st::Trainer>(module, "Trainer")
      .def(py::init([](const st::Schema& schema, const py::dict& options, Path init) {
        st::TrainerOptions all = all_options(options).trainer;
        if (!init.empty() && options.contains("inherits_network"))
          all.network = st::network_options_from(init);
        all.network.init = init;
        if (!init.empty()) all.network.shrink = 0;  // as scikit-learn's warm_start
        const py::gil_scoped_release release;
        return st::Trainer(schema, all);
      }))
      .def("fit", &fit)
      .def("warnings",
           [](const st::Trainer& trainer) { return printable_list(trainer.warnings()); })
      .def("update", &update)
      .def("predict", &predict<st::Trainer>)
      .def("file", &file_of);

  py::class_<st::Model> models(module, "Model");
  models
      .def(py::init([](Path path, const py::dict& options) {
        const st::HardwareOptions hardware = all_options(options).trainer.hardware;
        const py::gil_scoped_release release;
        return st::Model::open(path, hardware);
      }))
      .def("warnings", [](const st::Model& model) { return printable_list(model.warnings()); })
      .def("predict", &predict<st::Model>);
  bind_recommender(module, rows, models);

  module.def(
      "verified_schema",
      [](Path path) { return st::Predictor::open(path, {.map = true, .verify = true}).schema(); },
      without_gil);
  module.def("require_replaceable", [](Path path, const py::object& kind) {
    constexpr st::Names<st::FileKind, 2> kKinds{
        {{"model", st::FileKind::kModel}, {"onnx", st::FileKind::kOnnx}}};
    st::require_writable(path);
    st::require_replaceable(path, named(kind, "kind", kKinds));
  });
  module.def("parameter_names", &parameter_names);
  module.def("save_file", &save_file);
  module.def("memory_file", &memory_file);
}
