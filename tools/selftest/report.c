#include "tools/selftest/report.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/text.h"

static struct {
    const char *path;
    FILE *file;
    char *appendix;
    int error; /* the first */
} report;

static bool complain(int error)
{
    fprintf(stderr,
            "ompi-efa selftest: cannot write %s: %s. Fix: name another file with --report.\n",
            report.path, strerror(error));
    return false;
}

static void write_text(const char *text)
{
    if ((fputs(text, report.file) < 0 || fflush(report.file) != 0) && report.error == 0) {
        report.error = errno;
    }
}

bool report_open(const char *path)
{
    report.path = path;
    report.file = fopen(path, "we");
    if (report.file == NULL) {
        return complain(errno);
    }
    /* A full disk shows now, and not after minutes of jobs. */
    write_text("ompi-efa selftest\n\n");
    return report.error == 0 || report_close();
}

bool report_close(void)
{
    if (report.appendix != NULL) {
        report_record("\n== Appendix: the jobs ==\n%s", report.appendix);
        free(report.appendix);
    }
    if (fclose(report.file) != 0 && report.error == 0) {
        report.error = errno;
    }
    return report.error == 0 || complain(report.error);
}

void report_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    write_text(text);
    fputs(text, stdout);
    fflush(stdout);
    free(text);
}

void report_record(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    write_text(text);
    free(text);
}

void report_append(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_format_list(format, arguments);
    va_end(arguments);
    char *longer = text_format("%s%s", report.appendix != NULL ? report.appendix : "", text);
    free(report.appendix);
    free(text);
    report.appendix = longer;
}
