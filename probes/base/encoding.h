// Text as people save it: UTF-8 or UTF-16, with or without a byte-order mark.
#pragma once

#include <string>
#include <string_view>

namespace rd {

// Turns a stream of bytes into UTF-8 without a mark, a piece at a time. Bytes that are not UTF-16
// pass through unchecked, and an unpaired surrogate becomes U+FFFD.
class TextDecoder {
 public:
  std::string decode(std::string_view bytes, bool last);

 private:
  enum class Encoding { kUndecided, kBytes, kUtf16Little, kUtf16Big };
  void decide();

  Encoding encoding_ = Encoding::kUndecided;
  std::string pending_;
};

inline std::string decode_text(std::string_view bytes) { return TextDecoder().decode(bytes, true); }

}  // namespace rd
