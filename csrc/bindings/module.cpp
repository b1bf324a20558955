#include "bindings/array.h"
#include "core/transpose.h"

namespace tsfast {
namespace {

// Best first. The compiler's probe also checks that the operating system saves the registers.
std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
    names.push_back("avx512");
  if (avx2) names.push_back("avx2");
#endif
#if defined(__aarch64__)
  names.push_back("neon");
#else
  names.push_back("baseline");
#endif
  return names;
}

void transpose_arrays(Floats in, Floats out, int threads) {
  const Index batch = in.shape[0];
  const Matrices from{in.shape[1], in.shape[2]}, to{out.shape[1], out.shape[2]};
  in.of({batch, from.rows, from.columns}), out.of({batch, to.rows, to.columns});
  launch(threads, [&] { transpose_resize(batch, in.data, from, out.data, to); });
}

}  // namespace
}  // namespace tsfast

PYBIND11_MODULE(TSFAST_MODULE, module) {
  module.def("instruction_sets", tsfast::instruction_sets);
  module.def("has_threads", tsfast::has_threads);
  module.def("transpose_resize", tsfast::transpose_arrays);
  tsfast::bind_deepar(module);
  tsfast::bind_encoder(module);
  tsfast::bind_forest(module);
  tsfast::bind_layers(module);
  tsfast::bind_moderntcn(module);
  tsfast::bind_timesnet(module);
}
