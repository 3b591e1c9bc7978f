// Reads both forms of Arrow's IPC format: the stream, which the `datasets` library saves, and the file, or Feather.

#include <arrow/array.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <fmt/format.h>

#include "memgrid/records.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace memgrid {
namespace {

template <class Value>
Value value_of(arrow::Result<Value> result) {
  if (!result.ok()) throw std::runtime_error(result.status().message());
  return std::move(result).ValueUnsafe();
}

template <class Array>
const Array& as(const arrow::Array& array) {
  return static_cast<const Array&>(array);
}

/// Nothing if the array does not hold text.
std::optional<std::string_view> text_at(const arrow::Array& array, int64_t row) {
  const arrow::Type::type type = array.type_id();
  if (arrow::is_binary_like(type)) return as<arrow::BinaryArray>(array).GetView(row);
  if (arrow::is_large_binary_like(type)) return as<arrow::LargeBinaryArray>(array).GetView(row);
  if (type == arrow::Type::STRING_VIEW || type == arrow::Type::BINARY_VIEW)
    return as<arrow::BinaryViewArray>(array).GetView(row);
  if (type != arrow::Type::DICTIONARY) return std::nullopt;
  const auto& coded = as<arrow::DictionaryArray>(array);
  return text_at(*coded.dictionary(), coded.GetValueIndex(row));
}

/// Null if the array does not hold lists.
std::shared_ptr<arrow::Array> list_at(const arrow::Array& array, int64_t row) {
  if (array.type_id() == arrow::Type::LIST) return as<arrow::ListArray>(array).value_slice(row);
  if (array.type_id() == arrow::Type::LARGE_LIST) return as<arrow::LargeListArray>(array).value_slice(row);
  if (array.type_id() == arrow::Type::FIXED_SIZE_LIST) return as<arrow::FixedSizeListArray>(array).value_slice(row);
  return nullptr;
}

std::vector<int64_t> integers_of(const arrow::Array& list) {
  const int width = list.type()->byte_width();
  const int spare_bits = arrow::is_signed_integer(list.type_id()) ? 64 - 8 * width : 0;
  std::vector<int64_t> ids(list.length());
  for (int64_t i = 0; i < list.length(); ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, list.data()->buffers[1]->data() + (list.offset() + i) * width, width);
    ids[i] = static_cast<int64_t>(bits << spare_bits) >> spare_bits;
  }
  return ids;
}

class ArrowFile {
 public:
  ArrowFile(const fs::path& path, const std::string& column, DocumentSink& sink)
      : path_(path), column_(column), sink_(sink) {}

  void read() {
    const auto file = value_of(arrow::io::ReadableFile::Open(path_));
    if (MappedFile(path_).bytes().starts_with("ARROW1")) {
      const auto reader = value_of(arrow::ipc::RecordBatchFileReader::Open(file));
      for (int i = 0; i < reader->num_record_batches() && read_batch(*value_of(reader->ReadRecordBatch(i))); ++i) {
        sink_.report_position(value_of(file->GetSize()) / reader->num_record_batches() * (i + 1));
      }
      return;
    }
    const auto reader = value_of(arrow::ipc::RecordBatchStreamReader::Open(file));
    for (auto batch = value_of(reader->Next()); batch && read_batch(*batch); batch = value_of(reader->Next())) {
      sink_.report_position(value_of(file->Tell()));
    }
  }

  int64_t rows() const { return rows_; }

 private:
  std::shared_ptr<arrow::Array> find_column(const arrow::RecordBatch& batch) const {
    if (auto column = batch.GetColumnByName(column_)) return column;
    throw Error(printable(fmt::format("{} has no column '{}' (it has: {}); --field names the text's column",
                                      path_.string(), column_, fmt::join(batch.schema()->field_names(), ", "))));
  }

  bool read_batch(const arrow::RecordBatch& batch) {
    const std::shared_ptr<arrow::Array> column = find_column(batch);
    if (const arrow::Status status = column->ValidateFull(); !status.ok()) throw std::runtime_error(status.message());
    for (int64_t row = 0; row < column->length(); ++row) {
      ++rows_;
      if (!read_row(*column, row)) return false;
    }
    return true;
  }

  bool read_row(const arrow::Array& column, int64_t row) {
    if (column.IsNull(row)) {
      sink_.add_null();
      return true;
    }
    if (const auto text = text_at(column, row)) return sink_.add(std::string(*text));
    const std::shared_ptr<arrow::Array> list = list_at(column, row);
    if (!list || !arrow::is_integer(list->type_id())) {
      throw Error(printable(fmt::format("{}: the column '{}' holds {}, not text or lists of token ids", path_.string(),
                                        column_, column.type()->ToString())));
    }
    if (list->null_count() == 0) return add_tokens(sink_, integers_of(*list));
    add_bad(sink_, printable(fmt::format("{}, row {}: the list of token ids holds a null", path_.string(), rows_)));
    return true;
  }

  const fs::path& path_;
  const std::string& column_;
  DocumentSink& sink_;
  int64_t rows_ = 0;
};

void read_arrow_file(const Settings& settings, const fs::path& path, DocumentSink& sink) {
  ArrowFile file(path, settings.text("field"), sink);
  try {
    file.read();
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(printable(fmt::format("{} is truncated, damaged or not an Arrow file, at row {}: {}", path.string(),
                                      file.rows() + 1, error.what())));
  }
}

}  // namespace
}  // namespace memgrid

extern "C" __attribute__((visibility("default"))) const decltype(memgrid::DocumentFormat::read) memgrid_arrow_reader =
    memgrid::read_arrow_file;
