#include "deepar/densities.h"

#include <cmath>

#include "core/parallel.h"

namespace tsfast {
namespace {

constexpr double kHalfLogTwoPi = 0.9189385332046727;

// log Gamma(x) and its derivative, by Stirling's series after stepping x up to where that is exact.
struct LogGamma {
  explicit LogGamma(double x) {
    double product = 1, product_slope = 0;
    for (; x > 0 && x < 6; x += 1) product_slope = product_slope * x + product, product *= x;
    const double log = std::log(x), r = 1 / x, r2 = r * r;
    value = (x - 0.5) * log - x + kHalfLogTwoPi + r * (1 / 12. - r2 * (1 / 360. - r2 / 1260));
    slope = log - r / 2 - r2 * (1 / 12. - r2 * (1 / 120. - r2 / 252));
    if (product_slope > 0) value -= std::log(product), slope -= product_slope / product;
  }
  double value, slope;
};

double gaussian(const float* p, double value, float* slopes) {
  const double z = (value - p[0]) / p[1];
  slopes[0] = -z / p[1], slopes[1] = (1 - z * z) / p[1];
  return z * z / 2 + std::log(p[1]) + kHalfLogTwoPi;
}

double student(const float* p, double value, float* slopes) {
  const double z = (value - p[0]) / p[1], freedom = p[2], tail = std::log(1 + z * z / freedom);
  const double weight = (freedom + 1) / (freedom + z * z);
  const LogGamma upper((freedom + 1) / 2), lower(freedom / 2);
  slopes[0] = -weight * z / p[1], slopes[1] = (1 - weight * z * z) / p[1];
  slopes[2] = (lower.slope - upper.slope + tail + (1 - weight * z * z) / freedom) / 2;
  return lower.value - upper.value +
         (std::log(M_PI * freedom * p[1] * p[1]) + (freedom + 1) * tail) / 2;
}

double negative_binomial(const float* p, double count, float* slopes) {
  const double mean = p[0], shape = p[1], size = 1 / shape, odds = mean * shape,
               tail = std::log1p(odds);
  const double excess = (mean - count) / (1 + odds);
  slopes[0] = excess / mean, slopes[1] = size * (excess - size * tail);
  if (count == 0) return size * tail;
  const LogGamma both(count + size), of_size(size), of_count(count + 1);
  slopes[1] = size * (excess + size * (both.slope - of_size.slope - tail));
  return of_size.value + of_count.value - both.value + (count + size) * tail -
         count * std::log(odds);
}

}  // namespace

void negative_log_densities(Likelihood likelihood, Index count, const float* parameters,
                            const float* values, float* losses, float* slopes) {
  constexpr decltype(&gaussian) kLosses[] = {gaussian, student, negative_binomial};
  const Index outputs = outputs_of(likelihood);
  parallel_for(count, 200, [=](Index i) {
    float* own = std::fill_n(slopes + i * outputs, outputs, 0.0f) - outputs;
    losses[i] = std::isnan(values[i])
                    ? 0
                    : kLosses[int(likelihood)](parameters + i * outputs, values[i], own);
  });
}

}  // namespace tsfast
