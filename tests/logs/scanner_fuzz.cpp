// Whatever the bytes, causes come with quotes that are safe to print.
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "doctor/logs/scanner.h"
#include "probes/base/text.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto rows = nlohmann::json::parse(rd::builtin_log_patterns()).at("rows");
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  rd::LogScanner scanner(rows);
  scanner.feed(bytes.substr(0, size / 3));
  scanner.feed(bytes.substr(size / 3));
  for (const rd::LogCause& cause : scanner.finish()) {
    if (cause.quotes.empty() || cause.score < 1 || cause.score > 100) std::abort();
    for (const rd::LogQuote& quote : cause.quotes) {
      if (quote.text != rd::printable(quote.text)) std::abort();
    }
  }
  return 0;
}
