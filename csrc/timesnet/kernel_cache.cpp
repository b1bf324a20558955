#include "timesnet/kernel_cache.h"

#include <atomic>

#include "core/parallel.h"

namespace tsfast {
namespace {

constexpr Index kMostWeights = 2 << 20;
constexpr Index kMostBytes = 32 << 20;

Index count_weights(const Inception& layer, const Inception::Kernel& kernel) {
  return layer.inputs * layer.outputs * kernel.size[0] * kernel.size[1];
}

Index count_weights(const Inception& layer) {
  Index count = 0;
  for (const Inception::Kernel& kernel : layer.kernels) count += count_weights(layer, kernel);
  return count;
}

bool have_equal_weights(const Inception& a, const Inception& b) {
  if (a.inputs != b.inputs || a.outputs != b.outputs || a.kernels.size() != b.kernels.size())
    return false;
  for (std::size_t k = 0; k < a.kernels.size(); ++k)
    if (a.kernels[k].size != b.kernels[k].size) return false;
  std::atomic<bool> equal{true};
  const Index parts = Team::size();
  parallel_for(parts, count_weights(a) / parts / 4 + 1, [&](Index part) {
    for (std::size_t k = 0; k < a.kernels.size(); ++k) {
      const Index count = count_weights(a, a.kernels[k]);
      const Index begin = count * part / parts, end = count * (part + 1) / parts;
      if (std::memcmp(a.kernels[k].weight + begin, b.kernels[k].weight + begin,
                      (end - begin) * sizeof(float)) != 0)
        equal = false;
    }
  });
  return equal;
}

}  // namespace

bool KernelCache::suits(const Inception& layer) { return count_weights(layer) <= kMostWeights; }

void KernelCache::refresh(const Inception& layer) {
  if (weights_ && have_equal_weights(layer, weights_->copy)) return;
  entries_.clear();
  auto fresh = std::make_shared<Weights>();
  fresh->copy = {layer.inputs, layer.outputs, layer.kernels, {}};
  fresh->copy_memory = allocate<float>(count_weights(layer));
  float* next = fresh->copy_memory.get();
  for (Inception::Kernel& kernel : fresh->copy.kernels) {
    const float* original = std::exchange(kernel.weight, next);
    next = std::copy_n(original, count_weights(layer, kernel), next);
  }
  fresh->taps_memory = allocate<Vec>(Taps::vectors(layer, false));
  // From the copy, which no other thread can change under us.
  fresh->taps = merge_kernels(fresh->copy, false, fresh->taps_memory.get());
  weights_ = std::move(fresh);
}

Index KernelCache::bytes() const {
  Index total = 0;
  for (const auto& [key, entry] : entries_) total += entry->spectra.size() * sizeof(Complex);
  return total;
}

std::vector<const Spectra*> KernelCache::spectra(
    const std::vector<std::shared_ptr<const Tiling>>& tilings) {
  const auto evict_one_not_asked_for = [&] {
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      const auto asks = [&](const auto& tiling) { return tiling->key() == entry->first; };
      if (std::any_of(tilings.begin(), tilings.end(), asks)) continue;
      entries_.erase(entry);
      return true;
    }
    return false;
  };
  const auto find = [&](const Tiling& tiling) -> const Spectra* {
    if (const auto found = entries_.find(tiling.key()); found != entries_.end())
      return &found->second->spectra;
    Spectra spectra{nullptr, tiling.frequencies(), taps().rows, taps().columns};
    while (bytes() + spectra.size() * Index{sizeof(Complex)} > kMostBytes)
      if (!evict_one_not_asked_for()) return nullptr;
    Buffer<Complex> memory = allocate<Complex>(spectra.size());
    spectra.data = memory.get();
    analyse_kernel(tiling, taps(), 0, 0, spectra);
    auto entry = std::make_shared<const Entry>(Entry{spectra, std::move(memory)});
    return &(entries_[tiling.key()] = std::move(entry))->spectra;
  };
  std::vector<const Spectra*> found;
  for (const auto& tiling : tilings) found.push_back(find(*tiling));
  return found;
}

}  // namespace tsfast
