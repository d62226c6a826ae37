// The code of a virtual phone's libQnnHtp.so, whose symbols are all those of the SDK's emulator.
// As it loads, it asks for the files that a phone's would, and lets a test hold the runner.

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void require(const char* variable, const char* part, int arch, const char* complaint) {
  char path[4096];
  snprintf(path, sizeof(path), "%s/libQnnHtpV%d%s.so", getenv(variable) ? getenv(variable) : "", arch, part);
  if (access(path, R_OK) == 0) return;
  fprintf(stderr, "[ERROR] [Qnn ExecuTorch]: QnnDsp <E> %s\n", complaint);
  abort();
}

__attribute__((constructor)) static void on_load() {
  for (; access(TRAP, F_OK) == 0; usleep(20000)) close(creat(CAUGHT, 0666));
  int arch = 0;
  if (FILE* file = fopen("/vendor/htp_arch", "r")) {
    if (fscanf(file, "%d", &arch) != 1) abort();
    fclose(file);
  }
  require("LD_LIBRARY_PATH", "Stub", arch, "Transport layer setup failed: 14001");
  require("ADSP_LIBRARY_PATH", "Skel", arch, "Unable to load Skel Library. transportStatus: 8");
}
