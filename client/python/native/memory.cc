#include "client/python/native/memory.h"

#include <array>
#include <optional>

#include "client/cpp/base/forks.h"
#include "client/cpp/base/raise.h"
#include "client/python/native/dlpack.h"
#include "client/python/native/handoff_list.h"

namespace chunkfeed::python {
namespace {

struct Contents {
  Array array;
  std::optional<Batch> batch;
  std::shared_ptr<std::byte> data;  // if it is of no batch
};

struct Memory {
  PyObject base;
  Contents contents;
};

PyTypeObject* memory_type = nullptr;

Contents& ContentsOf(PyObject* memory) { return reinterpret_cast<Memory*>(memory)->contents; }

Ref NewMemory(Contents contents) {
  Ref memory = Own(PyType_GenericAlloc(memory_type, 0));
  std::construct_at(&ContentsOf(memory.get()), std::move(contents));
  return memory;
}

void Destroy(PyObject* memory) {
  PyTypeObject* type = Py_TYPE(memory);
  std::destroy_at(&ContentsOf(memory));
  PyObject_Free(memory);
  Py_DECREF(type);
}

int GetBuffer(PyObject* memory, Py_buffer* view, int flags) {
  const Array& array = ContentsOf(memory).array;
  if (array.on_gpu) {
    PyErr_SetString(PyExc_BufferError, "the array is in GPU memory");
    return -1;
  }
  return PyBuffer_FillInfo(view, memory, array.data, static_cast<Py_ssize_t>(array.bytes), 0,
                           flags);
}

const Batch& BatchOf(PyObject* memory) { return ContentsOf(memory).batch.value(); }

HandoffList<Batch>& Returned() {
  static auto& returned = *new HandoffList<Batch>;
  return returned;
}

void KeepReturned(Batch batch) { Returned().Add(std::move(batch)); }

template <typename Managed>
Ref NewCapsule(PyObject* memory, bool keeps) {
  auto* managed = dlpack::Lend<Managed>(BatchOf(memory), ContentsOf(memory).array,
                                        keeps ? KeepReturned : nullptr);
  // A consumer that takes the tensor renames the capsule.
  PyObject* capsule = PyCapsule_New(managed, Managed::kCapsuleName, [](PyObject* unused) {
    if (PyCapsule_IsValid(unused, Managed::kCapsuleName) == 0) return;
    auto* lent = static_cast<Managed*>(PyCapsule_GetPointer(unused, Managed::kCapsuleName));
    lent->deleter(lent);
  });
  if (capsule == nullptr) managed->deleter(managed);
  return Own(capsule);
}

}  // namespace

Ref MakeMemoryType() {
  std::array<PyType_Slot, 3> slots = {{{Py_tp_dealloc, reinterpret_cast<void*>(Destroy)},
                                       {Py_bf_getbuffer, reinterpret_cast<void*>(GetBuffer)}}};
  PyType_Spec spec = {"chunkfeed._native.Memory", sizeof(Memory), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  Ref type = Own(PyType_FromSpec(&spec));
  memory_type = reinterpret_cast<PyTypeObject*>(Py_NewRef(type.get()));
  return type;
}

Ref MemoryOf(const Batch& batch, const Array& array) { return NewMemory({array, batch}); }

Ref MemoryOf(std::shared_ptr<std::byte> data, size_t bytes) {
  const Array array = {.data = data.get(), .bytes = bytes};
  return NewMemory({array, std::nullopt, std::move(data)});
}

Ref Fence(PyObject* arguments) {
  PyObject* memory = nullptr;
  PyObject* handle = nullptr;
  int only = 0;
  Parse(arguments, "O!O!p", memory_type, &memory, &PyLong_Type, &handle, &only);
  void* stream = PyLong_AsVoidPtr(handle);
  client::Raise(client::CheckNotForked());
  const Batch& batch = BatchOf(memory);
  WithoutGil([&] { only != 0 ? batch.UseOnStream(stream) : batch.UseOnAnyStream(stream); });
  return None();
}

Ref Capsule(PyObject* arguments) {
  PyObject* memory = nullptr;
  int versioned = 0;
  int keeps = 0;
  Parse(arguments, "O!pp", memory_type, &memory, &versioned, &keeps);
  return versioned != 0 ? NewCapsule<dlpack::Versioned>(memory, keeps != 0)
                        : NewCapsule<dlpack::Legacy>(memory, keeps != 0);
}

Ref TakeReturned(PyObject* /*no_arguments*/) {
  Ref memories = Own(PyList_New(0));
  for (const Batch& batch : Returned().TakeAll()) {
    if (PyList_Append(memories.get(), MemoryOf(batch, batch.arrays()[0]).get()) != 0)
      throw PythonError();
  }
  return memories;
}

Ref DeviceOf(PyObject* arguments) {
  PyObject* memory = nullptr;
  Parse(arguments, "O!", memory_type, &memory);
  const dlpack::Device device = dlpack::DeviceOf(ContentsOf(memory).array);
  return Own(Py_BuildValue("ii", device.type, device.number));
}

}  // namespace chunkfeed::python
