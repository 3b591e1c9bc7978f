#pragma once

// For a document format that has more to deliver than text.

#include "memgrid/data.hpp"
#include "memgrid/error.hpp"

namespace memgrid {

/// The sink of `memgrid prepare`. A format reaches it through the functions below, which serve for any sink.
class RecordSink : public DocumentSink {
 public:
  virtual bool add_tokens(const std::vector<int64_t>& ids) = 0;
  virtual void add_bad(const std::string& fault) = 0;
  virtual void report_repair() = 0;
};

/// Delivers a document that is already token ids. Returns false when no more are wanted.
inline bool add_tokens(DocumentSink& sink, const std::vector<int64_t>& ids) {
  auto* records = dynamic_cast<RecordSink*>(&sink);
  if (records == nullptr) throw Error("the documents are token ids, and this command needs text");
  return records->add_tokens(ids);
}

/// Reports a record that cannot be read, and throws `fault` unless the user has asked to skip such records.
/// `fault` names the file and the line or row.
inline void add_bad(DocumentSink& sink, const std::string& fault) {
  auto* records = dynamic_cast<RecordSink*>(&sink);
  if (records == nullptr) throw Error(fault);
  records->add_bad(fault);
}

/// Says that the next document has U+FFFD in place of something that UTF-8 cannot hold.
inline void report_repair(DocumentSink& sink) {
  if (auto* records = dynamic_cast<RecordSink*>(&sink)) records->report_repair();
}

}  // namespace memgrid

/// Exports a document format's `std::string check()`, which says what this installation lacks for it to work, or is
/// empty. `memgrid plugins` and `memgrid doctor` show it, and `memgrid prepare` stops on it before reading anything.
#define MEMGRID_REQUIREMENT(check) \
  extern "C" __attribute__((visibility("default"))) std::string (*const memgrid_requirement)() = check
