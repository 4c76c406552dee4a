/* All that works of cuBLAS and cuDNN. ONNX Runtime and XLA make handles as they start, whether or
 * not they will compute. Arguments that are not read are not declared. */
#include <cudnn_version.h>
#include <stddef.h>

static char handle;

int cublasCreate_v2(void **out) { return *out = &handle, 0; }
int cublasLtCreate(void **out) { return *out = &handle, 0; }
int cudnnCreate(void **out) { return *out = &handle, 0; }

int cublasSetStream_v2(void) { return 0; }
int cudnnSetStream(void) { return 0; }

int cublasDestroy_v2(void) { return 0; }
int cublasLtDestroy(void) { return 0; }
int cudnnDestroy(void) { return 0; }

size_t cudnnGetVersion(void) { return CUDNN_VERSION; }
int cudnnGetProperty(int which, int *value) {
  return *value = (int[]){CUDNN_MAJOR, CUDNN_MINOR, CUDNN_PATCHLEVEL}[which], 0;
}
