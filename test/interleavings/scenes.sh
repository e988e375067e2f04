# shellcheck shell=bash disable=SC2154,SC2086
# For tests that set $program to an explorer. A scene's words are its arguments.

# have_no_fault SCENE...
have_no_fault() {
    local scene
    for scene; do
        succeeds "$program" $scene
        output_has ' [1-9][0-9]* executions: no fault$'
    done
}

# breaks_when_relaxed SCENE FUNCTION...
breaks_when_relaxed() {
    local function
    for function in "${@:2}"; do
        fails env RELAX="$function" "$program" $1
        output_has 'executions: a data race$'
    done
}
