// Arguments of the bindings: NumPy arrays and torch tensors alike, without linking either.
//
// The Python layer words the errors that users see. The checks here are what keeps a mistake in it
// from becoming a stray read or write.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>
#include <optional>
#include <stdexcept>
#include <string>

#include "core/parallel.h"
#include "layers/dropout.h"

namespace tsfast {

namespace py = pybind11;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

template <class T>
struct Array {
  T* data = nullptr;
  int rank = 0;
  std::array<Index, 4> shape{};

  // The data, after checking the shape.
  T* of(std::initializer_list<Index> expected) const {
    require(std::equal(expected.begin(), expected.end(), shape.begin(), shape.begin() + rank),
            "an array given to a tsfast kernel has the wrong shape");
    return data;
  }
  T* like(const Array& other) const {
    require(rank == other.rank && shape == other.shape, "two arrays must have the same shape");
    return data;
  }
};

using Floats = Array<float>;
using Indices = Array<Index>;
using OptionalFloats = std::optional<Floats>;

inline float* data_of(const OptionalFloats& array, std::initializer_list<Index> shape) {
  return array ? array->of(shape) : nullptr;
}

// None without a seed.
inline Dropout checked_dropout(double probability, const std::optional<Indices>& seed) {
  require(0 <= probability && probability <= 1, "a probability must lie between 0 and 1");
  return seed ? Dropout(probability, *seed->of({})) : Dropout();
}

// Runs a kernel on `threads` threads without the GIL.
template <class Kernel>
void launch(int threads, Kernel kernel) {
  const py::gil_scoped_release release;
  const Team team(threads);
  kernel();
}

void bind_deepar(py::module_& module);
void bind_encoder(py::module_& module);
void bind_forest(py::module_& module);
void bind_layers(py::module_& module);
void bind_moderntcn(py::module_& module);
void bind_timesnet(py::module_& module);

}  // namespace tsfast

template <class T>
struct pybind11::detail::type_caster<tsfast::Array<T>> {
  PYBIND11_TYPE_CASTER(tsfast::Array<T>, const_name("Array"));

  bool load(handle source, bool) {
    return PyObject_CheckBuffer(source.ptr()) ? load_buffer(source) : load_tensor(source);
  }

 private:
  bool load_buffer(handle source) {
    const buffer_info info = reinterpret_borrow<buffer>(source).request();
    if (!info.item_type_is_equivalent_to<T>() || info.ndim > 4) return false;
    if (!PyBuffer_IsContiguous(info.view(), 'C')) return false;
    value.data = static_cast<T*>(info.ptr);
    value.rank = info.ndim;
    std::copy(info.shape.begin(), info.shape.end(), value.shape.begin());
    return true;
  }

  // Through attributes, since Tensor.numpy() is slower and freezes the tensor's storage for good.
  bool load_tensor(handle source) {
    static const auto name = [](const char* text) { return PyUnicode_InternFromString(text); };
    static const handle dtype = name("dtype"), is_cpu = name("is_cpu"), shape = name("shape"),
                        is_contiguous = name("is_contiguous"), data_ptr = name("data_ptr");
    const auto call = [&](handle method) {
      PyObject* result = PyObject_CallMethodNoArgs(source.ptr(), method.ptr());
      if (!result) throw error_already_set();
      return reinterpret_steal<object>(result);
    };
    static handle accepted_dtype;  // torch's dtypes are singletons.
    object given = getattr(source, dtype, none());
    if (!given.is(accepted_dtype)) {
      if (std::string(str(given)) !=
          (std::is_integral_v<T> ? "torch.int" : "torch.float") + std::to_string(8 * sizeof(T)))
        return false;
      accepted_dtype = given.release();
    }
    if (getattr(source, is_cpu).ptr() != Py_True || call(is_contiguous).ptr() != Py_True)
      return false;
    const tuple sizes = getattr(source, shape);
    if (sizes.size() > 4) return false;
    bool empty = false;
    for (handle size : sizes)
      empty |= (value.shape[value.rank++] = size.cast<tsfast::Index>()) == 0;
    value.data = static_cast<T*>(PyLong_AsVoidPtr(call(data_ptr).ptr()));
    return value.data || empty;
  }
};
