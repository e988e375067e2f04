/* Without starting a job: would Open MPI find the plugin here, and do the settings let it run? */
#include <stdlib.h>
#include <string.h>

#include "opal/mca/common/efa/common_efa_list.h"
#include "opal/mca/common/efa/common_efa_role.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/findings.h"
#include "tools/ompi_info.h"
#include "tools/stats.h"
#include "tools/text.h"

static char *field_of(const char *listing, const char *framework, const char *field)
{
    char *key = text_format("mca:%s:base:param:%s:%s:", framework, framework, field);
    char *value = ompi_info_field(listing, key);
    free(key);
    return value;
}

/* A source reads "file (PATH:LINE)", or is a word. */
static opal_common_efa_choice choice_of(const char *listing, const char *framework)
{
    char *source = field_of(listing, framework, "source");
    const char *file = source != NULL ? strchr(source, '(') : NULL;
    opal_common_efa_choice choice = {field_of(listing, framework, "value"), NULL};
    if (file != NULL) {
        choice.origin = text_format("%.*s", (int)strlen(file) - 2, file + 1);
    }
    fact_text(framework, choice.list != NULL ? choice.list : "");
    free(source);
    return choice;
}

static void free_choice(opal_common_efa_choice choice)
{
    free((void *)choice.list);
    free((void *)choice.origin);
}

/* Judges them as a job would that adds --mca mtl efa, or that names the BTL as they do. */
static void check_settings(const char *listing)
{
    opal_common_efa_choices choices = {
        .pml = choice_of(listing, "pml"), .mtl = {"efa", NULL}, .btl = choice_of(listing, "btl")};
    efac_error refusal;
    opal_common_efa_role role = opal_common_efa_role_for(&choices, &refusal);
    if (role == OPAL_COMMON_EFA_REFUSED) {
        finding("selection", VERDICT_FAILURE, "a job would stop: %s", refusal.text);
    } else if (role == OPAL_COMMON_EFA_AS_BTL) {
        finding("selection", VERDICT_NOTE, "jobs run on the efa BTL under pml/ob1, as pml is set.");
    } else if (opal_common_efa_list_includes(choices.btl.list) &&
               !opal_common_efa_list_allows(choices.btl.list, "efa")) {
        finding("selection", VERDICT_NOTE,
                "btl is \"%s\"; a job that names the efa MTL adds efa to that, for its windows.",
                choices.btl.list);
    } else {
        finding("selection", VERDICT_OK, "Open MPI finds the plugin, and no setting bypasses it.");
    }
    free_choice(choices.pml);
    free_choice(choices.btl);
}

void check_selection(void)
{
    char *listing = ompi_info_listing("--all");
    const char *complaint = our_complaint(listing);
    bool found = line_starting(listing, "mca:mtl:efa:") != NULL;
    fact_flag("found", found);
    if (found) {
        check_settings(listing);
    } else if (complaint != NULL) {
        finding("selection", VERDICT_FAILURE, "%.*s", line_length(complaint), complaint);
    } else {
        finding("selection", VERDICT_FAILURE,
                OMPI_INFO " does not find the plugin, so a job would stop or run without it. Fix: "
                          "run eval \"$(" BIN_DIR "/ompi-efa env)\".");
    }
    free(listing);
}
