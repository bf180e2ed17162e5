#include "client/python/native/allocator.h"

#include "client/cpp/stream/batch_contents.h"
#include "client/python/native/handoff_list.h"

namespace chunkfeed::python {
namespace {

HandoffList<PyObject*>& Ended() {
  static auto& ended = *new HandoffList<PyObject*>;
  return ended;
}

uint64_t AddressIn(const Ref& number) {
  const uint64_t address = PyLong_AsUnsignedLongLong(number.get());
  if (PyErr_Occurred() != nullptr) throw PythonError();
  return address;
}

client::Allocation Allocate(PyObject* function, int gpu, const client::Layout& layout,
                            int64_t rows) {
  DropEndedAllocations();
  const Ref arrays = Own(PyList_New(0));
  for (const client::Layout::Array& array : layout.arrays) {
    std::vector<int64_t> shape = array.sample_shape;
    shape.insert(shape.begin(), rows);
    const Ref pair = Own(PyTuple_Pack(2, Text(array.dtype).get(), ShapeTuple(shape).get()));
    if (PyList_Append(arrays.get(), pair.get()) != 0) throw PythonError();
  }
  Ref object = Own(PyObject_CallFunction(function, "iO", gpu, arrays.get()));
  const Ref addresses = Own(PyObject_GetAttrString(object.get(), "addresses"));
  client::Allocation allocation;
  for (Py_ssize_t i = 0; i < std::ssize(layout.arrays); ++i)
    allocation.arrays.push_back(AddressIn(Own(PySequence_GetItem(addresses.get(), i))));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  allocation.stream = reinterpret_cast<void*>(
      AddressIn(Own(PyObject_GetAttrString(object.get(), "stream_handle"))));
  allocation.owner =
      std::shared_ptr<PyObject>(object.release(), [](PyObject* ended) { Ended().Add(ended); });
  return allocation;
}

}  // namespace

client::GpuAllocator AllocatorOf(PyObject* function) {
  return [function](int gpu, const client::Layout& layout, int64_t rows) {
    client::Allocation allocation;
    WithGil([&] { allocation = Allocate(function, gpu, layout, rows); });
    return allocation;
  };
}

Ref AllocatedFor(const Batch& batch) {
  void* owner = Batch::Contents::Of(batch).buffer->owner();
  return owner == nullptr ? None() : Ref(Py_NewRef(static_cast<PyObject*>(owner)));
}

void DropEndedAllocations() {
  for (PyObject* object : Ended().TakeAll()) Py_DECREF(object);
}

}  // namespace chunkfeed::python
