#include "config.h"

#include "tools/doctor/findings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/mca/common/efa/common_efa_text.h"
#include "tools/commands.h"
#include "tools/text.h"

#define FIX_MARK " Fix: "

static const char *const verdict_names[] = {"ok", "note", "warning", "failure"};

static struct {
    bool json;
    unsigned total;
    unsigned facts; /* of the finding to come */
    unsigned count[VERDICT_FAILURE + 1];
} findings;

void findings_begin(bool json)
{
    findings.json = json;
    char host[256] = "";
    gethostname(host, sizeof(host) - 1);
    if (!json) {
        printf("%s on %s\n\n", PACKAGE_STRING, host);
        return;
    }
    fputs("{\"format\": 1, \"version\": \"" PACKAGE_VERSION "\", \"host\": ", stdout);
    opal_common_efa_put_json(stdout, host);
    fputs(", \"findings\": [", stdout);
}

static void open_json_finding(void)
{
    printf("%s\n  {\"facts\": {", findings.total > 0 ? "," : "");
}

static bool open_fact(const char *name)
{
    if (findings.json) {
        if (findings.facts == 0) {
            open_json_finding();
        }
        printf("%s\"%s\": ", findings.facts++ > 0 ? ", " : "", name);
    }
    return findings.json;
}

void fact_text(const char *name, const char *value)
{
    if (open_fact(name)) {
        opal_common_efa_put_json(stdout, value);
    }
}

void fact_number(const char *name, int64_t value)
{
    if (open_fact(name)) {
        printf("%" PRId64, value);
    }
}

void fact_flag(const char *name, bool value)
{
    if (open_fact(name)) {
        fputs(value ? "true" : "false", stdout);
    }
}

static void print_json(const char *check, enum verdict verdict, const char *text, const char *fix)
{
    if (findings.facts == 0) {
        open_json_finding();
    }
    printf("}, \"check\": \"%s\", \"status\": \"%s\", \"message\": ", check,
           verdict_names[verdict]);
    opal_common_efa_put_json(stdout, text);
    fputs(", \"fix\": ", stdout);
    if (fix != NULL) {
        opal_common_efa_put_json(stdout, fix);
    } else {
        fputs("null", stdout);
    }
    putchar('}');
}

static void print_row(const char *verdict, const char *check, const char *label, const char *text)
{
    for (const char *line = text; line != NULL; line = line_after(line)) {
        printf("%-8s %-14s %s%.*s\n", verdict, check, label, line_length(line), line);
        verdict = check = label = "";
    }
}

/* The last one, since the text may quote a job's output or a variable. */
static char *cut_off_fix(char *text)
{
    char *last = NULL;
    for (char *mark = text; (mark = strstr(mark, FIX_MARK)); mark++) {
        last = mark;
    }
    if (last == NULL) {
        return NULL;
    }
    *last = '\0';
    return last + strlen(FIX_MARK);
}

void finding(const char *check, enum verdict verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    const char *fix = cut_off_fix(text);
    if (findings.json) {
        print_json(check, verdict, text, fix);
    } else {
        print_row(verdict_names[verdict], check, "", text);
        print_row("", "", "Fix: ", fix);
    }
    fflush(stdout);
    free(text);
    findings.facts = 0;
    findings.total++;
    findings.count[verdict]++;
}

int findings_end(void)
{
    unsigned failures = findings.count[VERDICT_FAILURE];
    unsigned warnings = findings.count[VERDICT_WARNING];
    enum verdict worst = failures ? VERDICT_FAILURE : warnings ? VERDICT_WARNING : VERDICT_OK;
    if (findings.json) {
        printf("\n], \"status\": \"%s\"}\n", verdict_names[worst]);
    } else {
        printf("\nFailures: %u. Warnings: %u. %s\n", failures, warnings,
               failures ? "This host is not ready for jobs over EFA."
                        : "This host is ready for mpirun --mca pml cm --mca mtl efa; 'ompi-efa "
                          "selftest' tries "
                          "the network between hosts.");
    }
    return failures ? EXIT_FAILURE : warnings ? EXIT_WARNINGS : EXIT_SUCCESS;
}
