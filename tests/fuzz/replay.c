/* Replaces libFuzzer's main() in a regular build: runs the target on each file in argv. */
#include "fuzz.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    static uint8_t input[1 << 20];
    CHECK(argc > 1);
    for (int i = 1; i < argc; i++) {
        puts(argv[i]);
        fflush(stdout);
        FILE *file = fopen(argv[i], "re");
        CHECK(file);
        size_t size = fread(input, 1, sizeof input, file);
        CHECK(feof(file));
        fclose(file);
        LLVMFuzzerTestOneInput(input, size);
    }
    return 0;
}
