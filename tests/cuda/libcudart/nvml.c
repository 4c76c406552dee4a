/* What XLA needs of NVIDIA's management library to start. */
#include <stdio.h>

int nvmlInit_v2(void) { return 0; }
const char *nvmlErrorString(void) { return "not simulated"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) {
  return snprintf(text, size, "595.0.0") < 0;
}
