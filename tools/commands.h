/* The subcommands of ompi-efa. Each gets its own name as argv[0] and returns the exit status. */
#ifndef TOOLS_COMMANDS_H
#define TOOLS_COMMANDS_H

enum {
    EXIT_USAGE = 2,
    EXIT_WARNINGS = 3
};

int command_doctor(int argc, char **argv);
int command_env(int argc, char **argv);
int command_selftest(int argc, char **argv);
int command_why(int argc, char **argv);

#endif
