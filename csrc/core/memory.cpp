#include "core/memory.h"

#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <new>

namespace tsfast {
namespace {

// Under a sanitizer every buffer is fresh, exactly sized and full of NaN, which exposes overruns
// and values that a kernel reads without having written them.
#ifdef TSFAST_SANITIZE
constexpr bool kSanitize = true;
#else
constexpr bool kSanitize = false;
#endif

constexpr std::size_t kCacheLine = 64;
constexpr std::size_t kHugePage = 2 << 20;
constexpr std::size_t kPoolBytes = 96 << 20;

// Large blocks bypass malloc, so that they return to the system and can use huge pages.
bool is_mapped(std::size_t bytes) { return !kSanitize && bytes >= kHugePage; }

std::size_t size_of(const Buffer<std::byte>& block) {
  return block ? block.get_deleter().bytes : 0;
}

// A stack: the same call borrows the same blocks each time.
struct Pool {
  std::array<Buffer<std::byte>, 24> blocks;
  std::size_t depth = 0, idle_bytes = 0;
};
thread_local Pool pool;

}  // namespace

void Release::operator()(void* memory) const {
  if (is_mapped(bytes)) {
    munmap(memory, bytes);
  } else {
    std::free(memory);
  }
}

Buffer<std::byte> allocate_bytes(std::size_t bytes) {
  void* memory = nullptr;
  if (is_mapped(bytes)) {
    bytes = ceil_div(bytes, kHugePage) * kHugePage;
    memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  } else if (posix_memalign(&memory, kCacheLine, std::max<std::size_t>(bytes, 1)) != 0) {
    throw std::bad_alloc();
  }
  if (kSanitize) std::memset(memory, 0xff, bytes);
  return Buffer<std::byte>(static_cast<std::byte*>(memory), Release{bytes});
}

Buffer<std::byte> detail::borrow(std::size_t bytes) {
  Pool& mine = pool;
  Buffer<std::byte> block;
  if (mine.depth < mine.blocks.size()) block = std::move(mine.blocks[mine.depth]);
  mine.idle_bytes -= size_of(block);
  if (!block || size_of(block) < bytes) {
    block.reset();
    block = allocate_bytes(bytes);
  }
  ++mine.depth;
  return block;
}

void detail::give_back(Buffer<std::byte> block) noexcept {
  Pool& mine = pool;
  const std::size_t bytes = size_of(block);
  if (--mine.depth >= mine.blocks.size() || kSanitize) return;
  if (bytes > kPoolBytes / 3 || mine.idle_bytes + bytes > kPoolBytes) return;
  mine.idle_bytes += bytes;
  mine.blocks[mine.depth] = std::move(block);
}

}  // namespace tsfast
