#include "layers/dropout.h"

#include "core/parallel.h"

namespace tsfast {

void drop_out(Dropout dropout, const float* in, Index count, float* out) {
  parallel_ranges(vectors_for(count), 6, [=](Index begin, Index end) {
    const Index first = begin * kLanes;
    for_each_vector(std::min(end * kLanes, count) - first, [=](Index offset, int lanes) {
      const Index at = first + offset;
      store(out + at, load(in + at, lanes) * dropout.factors(at), lanes);
    });
  });
}

}  // namespace tsfast
