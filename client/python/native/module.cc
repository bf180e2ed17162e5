// chunkfeed._native

#include "client/python/native/loader_functions.h"
// Python.h has to come first.
#include <array>

#include "client/cpp/base/raise.h"
#include "client/cpp/loader/field_reader.h"
#include "client/cpp/rpc/ask_any.h"
#include "client/cpp/rpc/locations.h"
#include "client/python/native/conversions.h"
#include "client/python/native/memory.h"
#include "client/python/native/statistics_function.h"
#include "common/pages.h"
#include "common/size.h"

namespace chunkfeed::python {
namespace {

Ref Describe(PyObject* arguments) {
  const char* dataset = nullptr;
  const char* server = nullptr;
  Parse(arguments, "ss", &dataset, &server);
  DatasetInfo info;
  WithoutGil([&] { info = Info(LocationFromJson(dataset), ServerFromJson(server)); });
  return Text(ToJson(info));
}

Ref ReadField(PyObject* arguments) {
  const char* dataset = nullptr;
  const char* field = nullptr;
  const char* server = nullptr;
  const char* fill_nulls = nullptr;
  Parse(arguments, "ssss", &dataset, &field, &server, &fill_nulls);
  std::vector<std::string> warnings;
  FieldInfo info;
  size_t bytes = 0;
  std::shared_ptr<std::byte> data;
  WithoutGil([&] {
    const Server reach = ServerFromJson(server);
    const v1::Dataset resolved =
        client::ValueOrRaise(client::Resolve(LocationFromJson(dataset), reach));
    client::Raise(
        AskAny(reach, client::Patience::kUntilTimeout,
               [&](const client::Connection& connection) -> absl::Status {
                 CF_ASSIGN_OR_RETURN(const auto reader,
                                     client::FieldReader::Open(reach, connection, resolved, field,
                                                               NullFillsFromJson(fill_nulls)));
                 warnings = reader.warnings();
                 info = reader.info();
                 bytes = reader.bytes();
                 std::byte* pages = AllocatePages(bytes);
                 if (pages == nullptr)
                   return TooLarge("field \"{}\": no memory for {}", info.name,
                                   FormatSize(reader.bytes()));
                 data.reset(pages, [size = bytes](std::byte* held) { FreePages(held, size); });
                 return reader.Read([&](int64_t offset, ScatteredBytes some) {
                   some.CopyTo({pages + offset, some.size()});
                   return absl::OkStatus();
                 });
               }));
  });
  return Own(PyTuple_Pack(4, MemoryOf(std::move(data), bytes).get(), ShapeTuple(info.shape).get(),
                          Text(info.dtype).get(), TextList(warnings).get()));
}

Ref MakeModule(PyObject* /*no_arguments*/) {
  static auto functions = std::to_array<PyMethodDef>({
      {"info", Exported<Describe>, METH_VARARGS},
      {"read", Exported<ReadField>, METH_VARARGS},
      {"statistics", Exported<FindStatistics>, METH_VARARGS},
      {"fence", Exported<Fence>, METH_VARARGS},
      {"capsule", Exported<Capsule>, METH_VARARGS},
      {"take_returned", Exported<TakeReturned>, METH_VARARGS},
      {"device_of", Exported<DeviceOf>, METH_VARARGS},
      {},
  });
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "chunkfeed._native", nullptr, -1,
                                   functions.data()};
  Ref module = Own(PyModule_Create(&definition));
  error_type =
      Own(PyErr_NewExceptionWithDoc("chunkfeed.Error", "A failure of data, daemon, network or GPU.",
                                    PyExc_RuntimeError, nullptr))
          .release();
  if (PyModule_AddFunctions(module.get(), LoaderFunctions()) != 0 ||
      PyModule_AddObjectRef(module.get(), "Error", error_type) != 0 ||
      PyModule_AddObjectRef(module.get(), "Memory", MakeMemoryType().get()) != 0 ||
      PyModule_AddStringConstant(module.get(), "version", CHUNKFEED_VERSION) != 0) {
    throw PythonError();
  }
  return module;
}

}  // namespace
}  // namespace chunkfeed::python

// NOLINTNEXTLINE(readability-identifier-naming)
PyMODINIT_FUNC PyInit__native() {
  return chunkfeed::python::Exported<chunkfeed::python::MakeModule>(nullptr, nullptr);
}
