/* The part of XLA's C interface for foreign functions that ndbridge uses. A struct may end
 * before XLA's does. A test holds these to xla/ffi/api/c_api.h in jaxlib. */
#ifndef NDB_XLA_H
#define NDB_XLA_H

#include <stddef.h>
#include <stdint.h>

/* XLA refuses a handler whose version it no longer serves. It promises a year. */
enum { XLA_MAJOR = 0, XLA_MINOR = 3 };

enum { XLA_METADATA_EXTENSION = 1, XLA_STAGE_EXECUTE = 3, XLA_STRING_ATTRIBUTE = 4 };
enum { XLA_UNKNOWN = 2, XLA_INVALID_ARGUMENT = 3, XLA_RESOURCE_EXHAUSTED = 8 };

typedef struct xla_extension {
  size_t struct_size;
  int type;
  struct xla_extension *next;
} xla_extension;

typedef struct xla_version {
  size_t struct_size;
  xla_extension *extension_start;
  int major_version, minor_version;
} xla_version;

typedef struct xla_metadata {
  size_t struct_size;
  xla_version api_version;
  uint32_t traits;
} xla_metadata;

typedef struct xla_metadata_extension {
  xla_extension extension_base;
  xla_metadata *metadata;
} xla_metadata_extension;

typedef struct xla_error xla_error;

typedef struct xla_error_description {
  size_t struct_size;
  xla_extension *extension_start;
  const char *message;
  int errc;
} xla_error_description;

typedef struct xla_stream_query {
  size_t struct_size;
  xla_extension *extension_start;
  void *ctx, *stream;
} xla_stream_query;

typedef struct xla_device_query {
  size_t struct_size;
  xla_extension *extension_start;
  void *ctx;
  int32_t device_ordinal;
} xla_device_query;

typedef struct xla_api {
  size_t struct_size;
  xla_extension *extension_start;
  xla_version api_version;
  const void *internal_api;
  xla_error *(*XLA_FFI_Error_Create)(xla_error_description *);
  void *unused[3];
  xla_error *(*XLA_FFI_Stream_Get)(xla_stream_query *);
  void *also_unused[12];
  xla_error *(*XLA_FFI_DeviceOrdinal_Get)(xla_device_query *);
} xla_api;

typedef struct xla_buffer {
  size_t struct_size;
  xla_extension *extension_start;
  int dtype;
  void *data;
  int64_t rank, *dims;
} xla_buffer;

/* The operands of a call, or its results. */
typedef struct xla_buffers {
  size_t struct_size;
  xla_extension *extension_start;
  int64_t size;
  int *types;
  xla_buffer **args;
} xla_buffers;

typedef struct xla_bytes {
  const char *ptr;
  size_t len;
} xla_bytes;

/* Sorted by name. */
typedef struct xla_attributes {
  size_t struct_size;
  xla_extension *extension_start;
  int64_t size;
  int *types;
  xla_bytes **names;
  void **attrs;
} xla_attributes;

typedef struct xla_frame {
  size_t struct_size;
  xla_extension *extension_start;
  const xla_api *api;
  void *ctx;
  int stage;
  xla_buffers args, rets;
  xla_attributes attrs;
} xla_frame;

#endif
