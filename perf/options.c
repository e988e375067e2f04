#include "perf/options.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_MAX_SIZE = 4 << 20,
    DEFAULT_WINDOW = 64,
    LARGEST_NUMBER = 1 << 30
};

static void print_help(const struct bench_program *program)
{
    printf("Usage: mpirun -n %s %s [OPTION...]\n%s.\n\n"
           "  -m [MIN:]MAX  message sizes in bytes, doubling from MIN (1:%d)\n"
           "  -i N          timed iterations (%d; a tenth of that beyond 8 KiB)\n"
           "  -x N          warm-up iterations (%d; likewise)\n"
           "  -c            check every byte received; the figures then mean little\n",
           program->many_pairs ? "2*PAIRS" : "2", program->name, program->title, DEFAULT_MAX_SIZE,
           program->small_iterations, program->small_warmup);
    if (program->windowed) {
        printf("  -W N          messages in flight (%d)\n", DEFAULT_WINDOW);
    }
    if (program->has_variants) {
        printf("  -v VARIANT    rewritten: fill the buffer before each send; strided: a vector "
               "datatype;\n                any-source: MPI_ANY_SOURCE; threads: "
               "MPI_THREAD_MULTIPLE\n");
    }
}

/* Reads the number that the text begins with, and steps past it; -1 if there is none. */
static int take_number(const char **text)
{
    if (!isdigit((unsigned char)**text)) {
        return -1;
    }
    char *end;
    unsigned long number = strtoul(*text, &end, 10);
    *text = end;
    return number <= LARGEST_NUMBER ? (int)number : -1;
}

static bool parse_count(const char *text, int least, int *count)
{
    *count = take_number(&text);
    return *count >= least && *text == '\0';
}

static bool parse_sizes(const char *text, struct options *options)
{
    int max = take_number(&text);
    int min = max > 0;
    if (*text == ':') {
        text++;
        min = max;
        max = take_number(&text);
    }
    options->min_size = (size_t)min;
    options->max_size = (size_t)max;
    return min >= 0 && min <= max && *text == '\0';
}

static bool parse_variant(const char *text, struct options *options)
{
    static const char *const names[BENCH_VARIANTS] = {"plain", "rewritten", "strided", "any-source",
                                                      "threads"};
    for (options->variant = 0; options->variant < BENCH_VARIANTS; options->variant++) {
        if (strcmp(text, names[options->variant]) == 0) {
            return true;
        }
    }
    return false;
}

/* Returns NULL, or what the option should have been given. */
static const char *parse_value(int option, const char *text, struct options *options)
{
    if (option == 'm') {
        return parse_sizes(text, options) ? NULL : "MAX or MIN:MAX in bytes, MIN <= MAX <= 2^30";
    }
    if (option == 'v') {
        return parse_variant(text, options) ? NULL : "rewritten, strided, any-source or threads";
    }
    if (option == 'x') {
        return parse_count(text, 0, &options->warmup) ? NULL : "a number from 0 to 2^30";
    }
    int *count = option == 'i' ? &options->iterations : &options->window;
    return parse_count(text, 1, count) ? NULL : "a number from 1 to 2^30";
}

enum parse_result options_parse(int argc, char **argv, const struct bench_program *program,
                                bool speak, struct options *options)
{
    *options = (struct options){.min_size = 1,
                                .max_size = DEFAULT_MAX_SIZE,
                                .iterations = -1,
                                .warmup = -1,
                                .window = program->windowed ? DEFAULT_WINDOW : 1};
    opterr = speak;
    optind = 0;
    char letters[16];
    snprintf(letters, sizeof letters, "chi:m:x:%s%s", program->windowed ? "W:" : "",
             program->has_variants ? "v:" : "");
    int option;
    while ((option = getopt(argc, argv, letters)) != -1 && option != '?' && option != 'h') {
        options->check |= option == 'c';
        const char *wanted = option == 'c' ? NULL : parse_value(option, optarg, options);
        if (wanted != NULL) {
            if (speak) {
                fprintf(stderr, "%s: -%c got '%s'. Fix: give %s.\n", program->name, option, optarg,
                        wanted);
            }
            return PARSE_ERROR;
        }
    }
    if (options->check &&
        (options->variant == BENCH_REWRITTEN || options->variant == BENCH_STRIDED)) {
        if (speak) {
            fprintf(stderr, "%s: -c cannot check that variant. Fix: leave out one of them.\n",
                    program->name);
        }
        return PARSE_ERROR;
    }
    if (option == -1 && optind == argc) {
        return PARSE_RUN;
    }
    if (speak && option == 'h') {
        print_help(program);
    } else if (speak) {
        const char letter[] = {'-', (char)optopt, '\0'};
        fprintf(stderr, "%s: bad argument '%s'. Fix: see %s -h.\n", program->name,
                option == -1 ? argv[optind] : letter, program->name);
    }
    return option == 'h' ? PARSE_HELP : PARSE_ERROR;
}
