// Aligned, uninitialised memory for kernels.
#pragma once

#include <cstddef>
#include <memory>

#include "core/simd.h"

namespace tsfast {

struct Release {
  std::size_t bytes = 0;
  void operator()(void* memory) const;
};

template <class T>
using Buffer = std::unique_ptr<T[], Release>;

Buffer<std::byte> allocate_bytes(std::size_t bytes);

template <class T>
Buffer<T> allocate(Index count) {
  Buffer<std::byte> bytes = allocate_bytes(count * sizeof(T));
  const Release release = bytes.get_deleter();
  return Buffer<T>(reinterpret_cast<T*>(bytes.release()), release);
}

namespace detail {
Buffer<std::byte> borrow(std::size_t bytes);
void give_back(Buffer<std::byte> block) noexcept;
}  // namespace detail

// Temporary memory from a bounded pool that each thread keeps, since page faults on fresh buffers
// cost more than most kernels do.
template <class T>
class Scratch {
 public:
  explicit Scratch(Index count) : block_(detail::borrow(count * sizeof(T))) {}
  ~Scratch() { detail::give_back(std::move(block_)); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* get() const { return reinterpret_cast<T*>(block_.get()); }
  T& operator[](Index i) const { return get()[i]; }

 private:
  Buffer<std::byte> block_;
};

}  // namespace tsfast
