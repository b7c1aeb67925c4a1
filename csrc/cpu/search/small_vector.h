// A vector of numbers that holds its first few in place. A search makes millions of short ones.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>

namespace torchlingam {

template <class Value, size_t kInPlace>
class SmallVector {
 public:
  SmallVector() {}
  template <class Iterator>
  SmallVector(Iterator first, Iterator last) {
    assign(first, last);
  }
  SmallVector(const SmallVector& other) { assign(other.begin(), other.end()); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) assign(other.begin(), other.end());
    return *this;
  }

  template <class Iterator>
  void assign(Iterator first, Iterator last) {
    resize(last - first);
    std::copy(first, last, data_);
  }

  // New values are left undefined.
  void resize(size_t size) {
    if (size > capacity_) {
      capacity_ = std::max(size, 2 * capacity_);
      std::unique_ptr<Value[]> larger(new Value[capacity_]);
      std::copy_n(data_, size_, larger.get());
      data_ = (heap_ = std::move(larger)).get();
    }
    size_ = size;
  }

  void push_back(Value value) { resize(size_ + 1), data_[size_ - 1] = value; }

  size_t size() const { return size_; }
  Value* begin() { return data_; }
  Value* end() { return data_ + size_; }
  const Value* begin() const { return data_; }
  const Value* end() const { return data_ + size_; }
  Value operator[](size_t at) const { return data_[at]; }

  bool operator==(const SmallVector& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

 private:
  Value* data_ = in_place_;
  size_t size_ = 0, capacity_ = kInPlace;
  std::unique_ptr<Value[]> heap_;
  Value in_place_[kInPlace];
};

}  // namespace torchlingam
