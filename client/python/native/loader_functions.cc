#include "client/python/native/loader_functions.h"

#include <array>
#include <thread>

#include "client/cpp/base/forks.h"
#include "client/cpp/base/interrupt.h"
#include "client/cpp/base/raise.h"
#include "client/cpp/loader/loader_impl.h"
#include "client/python/native/allocator.h"
#include "client/python/native/conversions.h"
#include "client/python/native/memory.h"

namespace chunkfeed::python {
namespace {

using client::LoaderImpl;

constexpr const char* kCapsuleName = "chunkfeed.Feed";

struct Handle {
  Ref indices_function;
  Ref allocator_function;
  Mutex mutex;
  std::atomic<std::thread::id> user;
  bool in_indices_function = false;
  std::optional<LoaderImpl> feed;
};

// Threads take turns. A wait is made of short calls, so that others get theirs. A signal's
// handler can still run inside one, where it may only look.
template <typename Body>
void Use(PyObject* capsule, Body body, bool only_looks = false) {
  auto* handle = static_cast<Handle*>(PyCapsule_GetPointer(capsule, kCapsuleName));
  if (handle == nullptr) throw PythonError();
  client::Raise(client::CheckNotForked());
  if (handle->user == std::this_thread::get_id()) {
    if (!only_looks || handle->in_indices_function) {
      throw Error(
          "the loader cannot be used from its indices function, or changed while it connects");
    }
    return WithoutGil([&] { body(handle->feed.value()); });
  }
  WithoutGil([&] {
    const MutexLock lock(handle->mutex);
    handle->user = std::this_thread::get_id();
    const std::unique_ptr<Handle, decltype([](Handle* used) { used->user = std::thread::id(); })>
        leave(handle);
    body(handle->feed.value());
  });
  if (handle->allocator_function) DropEndedAllocations();
}

// From a contiguous array of bool or int64.
Indices NumbersOf(PyObject* array) {
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS) != 0) throw PythonError();
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  if (view.itemsize == 1) {
    const auto* mask = static_cast<const uint8_t*>(view.buf);
    return std::vector<bool>(mask, mask + view.len);
  }
  const auto* samples = static_cast<const int64_t*>(view.buf);
  return std::vector<int64_t>(samples, samples + view.len / sizeof(int64_t));
}

// From such an array, or a dict from a dimension to one of int64.
Indices IndicesOf(PyObject* given) {
  if (PyDict_Check(given) == 0) return NumbersOf(given);
  Origins origins;
  PyObject* key = nullptr;
  PyObject* array = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(given, &at, &key, &array) != 0;) {
    const Dimension dimension = PyLong_Check(key) != 0
                                    ? Dimension(static_cast<int>(PyLong_AsLong(key)))
                                    : PyBytes_AsString(Own(PyUnicode_AsUTF8String(key)).get());
    origins[dimension] = std::get<std::vector<int64_t>>(NumbersOf(array));
  }
  return origins;
}

Ref Open(PyObject* arguments) {
  const char* dataset = nullptr;
  const char* json = nullptr;
  PyObject* indices = nullptr;
  int for_look_ups = 0;
  PyObject* allocate = nullptr;
  Parse(arguments, "ssOpO", &dataset, &json, &indices, &for_look_ups, &allocate);
  const auto purpose = for_look_ups != 0 ? client::Purpose::kLookUp : client::Purpose::kTraining;
  auto handle = std::make_unique<Handle>();
  LoaderOptions options = OptionsFromJson(json);

  if (PyCallable_Check(indices) != 0) {
    handle->indices_function = Ref(Py_NewRef(indices));
    options.indices_for_epoch = [indices, &inside = handle->in_indices_function](uint64_t epoch) {
      Indices result;
      WithGil([&] {
        inside = true;
        PyObject* given = PyObject_CallFunction(indices, "K", epoch);
        inside = false;
        result = IndicesOf(Own(given).get());
      });
      return result;
    };
  } else if (indices != Py_None) {
    options.indices = IndicesOf(indices);
  }
  client::GpuBinding binding;
  if (allocate != Py_None) {
    handle->allocator_function = Ref(Py_NewRef(allocate));
    binding.allocator = AllocatorOf(allocate);
  }
  WithoutGil([&] {
    handle->feed.emplace(LocationFromJson(dataset), std::move(options), purpose, binding);
  });
  Ref capsule = Own(PyCapsule_New(handle.get(), kCapsuleName, [](PyObject* ended) {
    if (client::ForkedWhileInUse()) return;
    delete static_cast<Handle*>(PyCapsule_GetPointer(ended, kCapsuleName));
    DropEndedAllocations();
  }));
  std::ignore = handle.release();
  return capsule;
}

Ref Schema(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Parse(arguments, "O", &capsule);
  std::string json;
  Use(capsule, [&](LoaderImpl& feed) { json = ToJson(feed.schema()); }, /*only_looks=*/true);
  return Text(json);
}

Ref SchemaWithGrids(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Parse(arguments, "O", &capsule);
  std::string json;
  Use(capsule, [&](LoaderImpl& feed) { json = ToJson(feed.SchemaWithGrids()); });
  return Text(json);
}

// For a member without arguments.
template <auto kMember>
Ref Call(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Parse(arguments, "O", &capsule);
  using Result = std::invoke_result_t<decltype(kMember), LoaderImpl&>;
  if constexpr (std::is_void_v<Result>) {
    Use(capsule, [](LoaderImpl& feed) { (feed.*kMember)(); });
    return None();
  } else {
    Result result;
    Use(capsule, [&](LoaderImpl& feed) { result = (feed.*kMember)(); }, /*only_looks=*/true);
    if constexpr (std::is_same_v<Result, int64_t>) {
      return Own(PyLong_FromLongLong(result));
    } else if constexpr (std::is_same_v<Result, Stats>) {
      return Text(ToJson(result));
    } else {
      return Text(result);
    }
  }
}

// For a member that takes text.
template <auto kMember>
Ref CallWithText(PyObject* arguments) {
  PyObject* capsule = nullptr;
  const char* text = nullptr;
  Parse(arguments, "Os", &capsule, &text);
  Use(capsule, [&](LoaderImpl& feed) { (feed.*kMember)(text); });
  return None();
}

// So that a child can leave a `with` block.
Ref Close(PyObject* arguments) {
  return client::ForkedWhileInUse() ? None() : Call<&LoaderImpl::Close>(arguments);
}

// For a member that gives a list of texts.
template <auto kMember>
Ref CallForTexts(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Parse(arguments, "O", &capsule);
  std::vector<std::string> texts;
  Use(capsule, [&](LoaderImpl& feed) { texts = (feed.*kMember)(); });
  return TextList(texts);
}

Ref SetRank(PyObject* arguments) {
  PyObject* capsule = nullptr;
  long long rank = 0;
  long long world_size = 0;
  Parse(arguments, "OLL", &capsule, &rank, &world_size);
  bool changed = false;
  Use(capsule, [&](LoaderImpl& feed) { changed = feed.SetRank(rank, world_size); });
  return Own(PyBool_FromLong(changed ? 1 : 0));
}

Ref SetEpoch(PyObject* arguments) {
  PyObject* capsule = nullptr;
  unsigned long long epoch = 0;
  Parse(arguments, "OK", &capsule, &epoch);
  Use(capsule, [&](LoaderImpl& feed) { feed.SetEpoch(epoch); });
  return None();
}

// Not through Call, which lets a signal's handler in whenever there is a result.
Ref StartPass(PyObject* arguments) {
  PyObject* capsule = nullptr;
  Parse(arguments, "O", &capsule);
  LoaderImpl::PassId pass = 0;
  Use(capsule, [&](LoaderImpl& feed) { pass = feed.StartPass(); });
  return Own(PyLong_FromLongLong(pass));
}

Ref EndPass(PyObject* arguments) {
  PyObject* capsule = nullptr;
  long long pass = 0;
  Parse(arguments, "OL", &capsule, &pass);
  Use(capsule, [&](LoaderImpl& feed) { feed.EndPass(pass); });
  return None();
}

Ref Skip(PyObject* arguments) {
  PyObject* capsule = nullptr;
  long long pass = 0;
  long long steps = 0;
  Parse(arguments, "OLL", &capsule, &pass, &steps);
  Use(capsule, [&](LoaderImpl& feed) { feed.Skip(pass, steps); });
  return None();
}

Ref Remaining(PyObject* arguments) {
  PyObject* capsule = nullptr;
  long long pass = 0;
  Parse(arguments, "OL", &capsule, &pass);
  LoaderImpl::Remaining remaining = {};
  Use(capsule, [&](LoaderImpl& feed) { remaining = feed.RemainingOf(pass); });
  return ShapeTuple(std::array{remaining.steps, remaining.samples});
}

Ref Wait(PyObject* arguments) {
  PyObject* capsule = nullptr;
  long long pass = 0;
  Parse(arguments, "OL", &capsule, &pass);
  bool ready = false;
  Use(capsule, [&](LoaderImpl& feed) { ready = feed.Wait(pass, client::kInterruptTick); });
  return Own(PyBool_FromLong(ready ? 1 : 0));
}

// The batch's arrays; if asked for, a copy of its samples' numbers in host memory; and what the
// allocator has made for it, or None.
Ref Take(PyObject* arguments) {
  PyObject* capsule = nullptr;
  long long pass = 0;
  int with_numbers = 0;
  Parse(arguments, "OLp", &capsule, &pass, &with_numbers);
  std::optional<Batch> batch;
  Use(capsule, [&](LoaderImpl& feed) { batch = feed.Next(pass); });
  if (!batch) return None();
  Ref arrays = Own(PyList_New(0));
  for (const Array& array : batch->arrays()) {
    const Ref pair =
        Own(PyTuple_Pack(2, MemoryOf(*batch, array).get(), ShapeTuple(array.shape).get()));
    if (PyList_Append(arrays.get(), pair.get()) != 0) throw PythonError();
  }
  const std::span<const std::byte> numbers = std::as_bytes(batch->indices());
  const Ref copy = Own(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(numbers.data()),
                                                 with_numbers != 0 ? std::ssize(numbers) : 0));
  return Own(PyTuple_Pack(3, arrays.get(), copy.get(), AllocatedFor(*batch).get()));
}

}  // namespace

PyMethodDef* LoaderFunctions() {
  static auto functions = std::to_array<PyMethodDef>({
      {"open", Exported<Open>, METH_VARARGS},
      {"set_rank", Exported<SetRank>, METH_VARARGS},
      {"set_device", Exported<CallWithText<&LoaderImpl::SetDevice>>, METH_VARARGS},
      {"set_epoch", Exported<SetEpoch>, METH_VARARGS},
      {"wrap_last_step", Exported<Call<&LoaderImpl::WrapLastStep>>, METH_VARARGS},
      {"forget_indices", Exported<Call<&LoaderImpl::ForgetIndices>>, METH_VARARGS},
      {"start_pass", Exported<StartPass>, METH_VARARGS},
      {"end_pass", Exported<EndPass>, METH_VARARGS},
      {"skip", Exported<Skip>, METH_VARARGS},
      {"remaining", Exported<Remaining>, METH_VARARGS},
      {"wait", Exported<Wait>, METH_VARARGS},
      {"take", Exported<Take>, METH_VARARGS},
      {"withhold", Exported<Call<&LoaderImpl::Withhold>>, METH_VARARGS},
      {"size", Exported<Call<&LoaderImpl::size>>, METH_VARARGS},
      {"rows", Exported<Call<&LoaderImpl::rows>>, METH_VARARGS},
      {"files", Exported<CallForTexts<&LoaderImpl::files>>, METH_VARARGS},
      {"classes", Exported<CallForTexts<&LoaderImpl::classes>>, METH_VARARGS},
      {"take_warnings", Exported<CallForTexts<&LoaderImpl::TakeWarnings>>, METH_VARARGS},
      {"save_state", Exported<Call<&LoaderImpl::SaveState>>, METH_VARARGS},
      {"load_state", Exported<CallWithText<&LoaderImpl::LoadState>>, METH_VARARGS},
      {"use_snapshots", Exported<CallWithText<&LoaderImpl::UseSnapshots>>, METH_VARARGS},
      {"schema", Exported<Schema>, METH_VARARGS},
      {"schema_with_grids", Exported<SchemaWithGrids>, METH_VARARGS},
      {"stats", Exported<Call<&LoaderImpl::stats>>, METH_VARARGS},
      {"close", Exported<Close>, METH_VARARGS},
      {},
  });
  return functions.data();
}

}  // namespace chunkfeed::python
