#include "timesnet/kernel_cache.h"

#include <atomic>

#include "core/parallel.h"

namespace tsfast {
namespace {

constexpr Index kMostWeights = 2 << 20;
// Of an input and an output channel: room for the few periods that a trained model keeps meeting.
constexpr Index kFrozenBytesPerPair = 8 << 10;
constexpr Index kHalfLife = 256, kMargin = 4;  // Of the counts of uses, in calls.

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

KernelCache::KernelCache(const Inception& layer) : frozen_(true) {
  const Index pairs = layer.inputs * vectors_for(layer.outputs) * kLanes;
  most_bytes_ =
      count_weights(layer) <= kMostWeights ? std::min(most_bytes_, pairs * kFrozenBytesPerPair) : 0;
  auto merged = std::make_shared<Weights>();
  merged->taps_memory = allocate<Vec>(Taps::vectors(layer, false));
  merged->taps = merge_kernels(layer, false, merged->taps_memory.get());
  weights_ = std::move(merged);
}

bool KernelCache::suits(const Inception& layer) const {
  return frozen_ || count_weights(layer) <= kMostWeights;
}

void KernelCache::refresh(const Inception& layer) {
  if (frozen_ || (weights_ && have_equal_weights(layer, weights_->copy))) return;
  slots_.clear();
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
  for (const auto& [key, slot] : slots_)
    if (slot.entry) total += slot.entry->spectra.size() * sizeof(Complex);
  return total;
}

// Only spectra that are used far less, and not by this call, give way: fresh memory costs several
// times as much as making a spectrum in slices, so a full cache must not churn.
bool KernelCache::make_room(Index needed, Index uses) {
  while (bytes() + needed > most_bytes_) {
    Slot* rarest = nullptr;
    for (auto& [key, slot] : slots_) {
      const bool may_go = slot.entry && slot.last_used != calls_ && 2 * slot.uses + kMargin < uses;
      if (may_go && (!rarest || slot.uses < rarest->uses)) rarest = &slot;
    }
    if (!rarest || needed > most_bytes_) return false;
    rarest->entry.reset();
  }
  return true;
}

std::vector<const Spectra*> KernelCache::spectra(
    const std::vector<std::shared_ptr<const Tiling>>& tilings) {
  if (++calls_ % kHalfLife == 0) {
    for (auto at = slots_.begin(); at != slots_.end();)
      at = (at->second.uses /= 2) == 0 && !at->second.entry ? slots_.erase(at) : std::next(at);
  }
  for (const auto& tiling : tilings) {
    Slot& slot = slots_[tiling->key()];
    ++slot.uses, slot.last_used = calls_;
  }
  const auto find = [&](const Tiling& tiling) -> const Spectra* {
    Slot& slot = slots_[tiling.key()];
    if (slot.entry) return &slot.entry->spectra;
    Spectra spectra{nullptr, tiling.frequencies(), taps().rows, taps().columns};
    if (!make_room(spectra.size() * sizeof(Complex), slot.uses)) return nullptr;
    Buffer<Complex> memory = allocate<Complex>(spectra.size());
    spectra.data = memory.get();
    analyse_kernel(tiling, taps(), 0, 0, spectra);
    slot.entry = std::make_shared<const Entry>(Entry{spectra, std::move(memory)});
    return &slot.entry->spectra;
  };
  std::vector<const Spectra*> found;
  for (const auto& tiling : tilings) found.push_back(find(*tiling));
  return found;
}

}  // namespace tsfast
