#pragma once

#include <map>
#include <memory>

namespace tsfast {

// Remembers up to Capacity values that are costly to make. One per thread, so it needs no lock
// that a fork could inherit.
template <class Key, class Value, std::size_t Capacity>
class Memo {
 public:
  template <class Make>
  std::shared_ptr<const Value> get(const Key& key, Make make) {
    if (const auto found = values_.find(key); found != values_.end()) return found->second;
    if (values_.size() >= Capacity) values_.clear();
    return values_.emplace(key, std::make_shared<const Value>(make())).first->second;
  }

 private:
  std::map<Key, std::shared_ptr<const Value>> values_;
};

}  // namespace tsfast
