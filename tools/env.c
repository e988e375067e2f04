/* ompi-efa env: puts our directory into Open MPI's component path. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/commands.h"
#include "tools/ompi_info.h"
#include "tools/text.h"

/* Two spellings of one parameter, the stronger first. Only that one is set: under Open MPI 5, PMIx
 * takes the other for its own path, and complains of what it finds there. */
#define PATH_PARAMETER "opal_mca_base_component_path"
static const char *const path_variables[] = {
    "OMPI_MCA_" PATH_PARAMETER,
    "OMPI_MCA_mca_base_component_path",
};

#define VARIABLE_COUNT (sizeof(path_variables) / sizeof(path_variables[0]))

static bool path_holds(const char *path, const char *directory, size_t length)
{
    while (*path != '\0') {
        size_t entry = strcspn(path, ":");
        if (entry == length && strncmp(path, directory, length) == 0) {
            return true;
        }
        path += entry + (path[entry] == ':');
    }
    return false;
}

/* Open MPI ignores whatever follows a directory that does not exist, so those go last. */
struct search_path {
    char *present;
    char *missing;
};

static void append_once(char **list, const char *entry)
{
    const char *old = *list != NULL ? *list : "";
    if (path_holds(old, entry, strlen(entry))) {
        return;
    }
    char *longer = text_format("%s%s%s", old, *old != '\0' ? ":" : "", entry);
    free(*list);
    *list = longer;
}

/* Each Open MPI reads a keyword as a directory of its own, and would crash on another's. */
static void path_add(struct search_path *path, const char *entry)
{
    char *users = text_format("%s/.openmpi/components", getenv("HOME") ? getenv("HOME") : "");
    const char *directory = entry;
    if (strcmp(entry, users) == 0 || strcmp(entry, "USER_DEFAULT") == 0) {
        directory = users;
        entry = "USER_DEFAULT";
    } else if (strcmp(entry, OMPI_COMPONENT_DIR) == 0 || strcmp(entry, "SYSTEM_DEFAULT") == 0) {
        directory = entry = "SYS_DEFAULT";
    }
    bool missing = directory[0] == '/' && access(directory, R_OK) != 0;
    append_once(missing ? &path->missing : &path->present, entry);
    free(users);
}

static void path_extend(struct search_path *path, const char *directories)
{
    while (directories != NULL && *directories != '\0') {
        size_t length = strcspn(directories, ":");
        char entry[PATH_MAX];
        snprintf(entry, sizeof(entry), "%.*s", (int)length, directories);
        if (length > 0) {
            path_add(path, entry);
        }
        directories += length + (directories[length] == ':');
    }
}

/* The exports replace the path in force, whether a variable, a file or the default gave it. */
static void extend_with_path_in_force(struct search_path *path)
{
    bool in_environment = false;
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        const char *value = getenv(path_variables[i]);
        in_environment |= value != NULL;
        path_extend(path, value);
    }
    if (in_environment) {
        return;
    }
    char *configured = ompi_info_base_parameter("mca_base_component_path");
    if (configured == NULL) {
        fputs("ompi-efa env: warning: " OMPI_INFO " gave no component path, so one set in a "
              "parameter file is left out. Fix: if Open MPI has moved, rebuild ompi-efa.\n",
              stderr);
    }
    path_extend(path, configured);
    free(configured);
}

static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; value != NULL && *value != '\0'; value++) {
        if (*value == '\'') {
            fputs("'\\''", stdout);
        } else {
            putchar(*value);
        }
    }
    puts("'");
}

/* An rpath is not enough: Open MPI's own components may load the system's libibverbs first. */
static void print_library_path(void)
{
    if (VERBS_LIBDIR[0] == '\0') {
        return;
    }
    struct search_path path = {0};
    append_once(&path.present, VERBS_LIBDIR);
    const char *in_force = getenv("LD_LIBRARY_PATH");
    if (in_force != NULL && *in_force != '\0') {
        append_once(&path.present, in_force);
    }
    size_t length = strlen(VERBS_LIBDIR);
    bool first_already = in_force != NULL && strcspn(in_force, ":") == length &&
                         strncmp(in_force, VERBS_LIBDIR, length) == 0;
    print_export("LD_LIBRARY_PATH", first_already ? in_force : path.present);
    free(path.present);
}

static const char usage[] =
    "Usage: eval \"$(ompi-efa env)\"\n"
    "       ompi-efa env --conf >>FILE\n\n"
    "Prints the sh exports that add the components of ompi-efa to Open MPI's component\n"
    "path. The directories already in the path stay. A job uses the components only\n"
    "when it names them: mpirun --mca pml cm --mca mtl efa ...\n\n"
    "  --conf  print a line for this Open MPI's openmpi-mca-params.conf instead, which its jobs\n"
    "          read with no exports, and no other Open MPI does";

/* The caller frees it. */
static char *path_with_ours(void)
{
    struct search_path path = {0};
    path_add(&path, MCA_DIR);
    if (path.missing != NULL) {
        fputs("ompi-efa env: warning: " MCA_DIR " does not exist. Fix: run 'make install'.\n",
              stderr);
    }
    extend_with_path_in_force(&path);
    path_add(&path, OMPI_COMPONENT_DIR);
    if (path.missing != NULL) {
        append_once(&path.present, path.missing);
    }
    free(path.missing);
    return path.present;
}

/* The file outlives this shell, so its variables have no part in it. It may lack a last newline. */
static void print_parameter_line(void)
{
    for (size_t i = 0; i < VARIABLE_COUNT; i++) {
        unsetenv(path_variables[i]);
    }
    char *path = path_with_ours();
    printf("\n# ompi-efa, for Open MPI " BUILT_FOR_OMPI "\n" PATH_PARAMETER " = %s\n", path);
    free(path);
}

int command_env(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--help") == 0) {
        puts(usage);
        return EXIT_SUCCESS;
    }
    bool conf = argc > 1 && strcmp(argv[1], "--conf") == 0;
    if (argc > 1 + conf) {
        fprintf(stderr, "ompi-efa env: unexpected argument '%s'. Fix: give none, or --conf.\n",
                argv[1 + conf]);
        return EXIT_USAGE;
    }
    if (strchr(MCA_DIR, ':') != NULL) {
        fputs("ompi-efa env: Open MPI would split " MCA_DIR " at its colon. "
              "Fix: install under a prefix that has none.\n",
              stderr);
        return EXIT_FAILURE;
    }
    if (conf) {
        print_parameter_line();
        return EXIT_SUCCESS;
    }
    char *path = path_with_ours();
    print_export(path_variables[0], path);
    print_library_path();
    free(path);
    return EXIT_SUCCESS;
}
