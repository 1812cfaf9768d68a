/* `verify`: has the server check every payload, a stretch with each call, and shows the progress.
 */
#include "base/clock.h"
#include "base/text.h"
#include "cli/management_client.h"
#include "cli/terminal.h"

#include <inttypes.h>

#define PROGRESS_MS (2 * SECOND_MS)

static void add_answer(json_t *sums, const json_t *answer)
{
    static const char *const counts[] = {"entries", "bytes",   "gainedBytes",
                                         "damaged", "missing", "unreadable"};
    for (size_t index = 0; index < COUNT_OF(counts); index++) {
        const char *name = counts[index];
        json_object_set_new(sums, name,
                            json_integer(number_in(sums, name) + number_in(answer, name)));
    }
    if (*text_in(answer, "problem"))
        json_object_set(sums, "problem", json_object_get(answer, "problem"));
}

static void print_progress(const json_t *sums, const json_t *answer)
{
    (void)fprintf(stderr, "Checked %s of %s, %s of %s...\n",
                  phrase_of_count(number_in(sums, "entries")).text,
                  phrase_of_entries(number_in(answer, "totalEntries")).text,
                  phrase_of_size(number_in(sums, "bytes")).text,
                  phrase_of_size(number_in(answer, "totalBytes")).text);
}

static bool is_sound(const json_t *sums)
{
    return number_in(sums, "damaged") + number_in(sums, "missing") +
               number_in(sums, "unreadable") ==
           0;
}

static void print_result(const json_t *sums)
{
    print_line("Checked %s, %s.%s", phrase_of_entries(number_in(sums, "entries")).text,
               phrase_of_size(number_in(sums, "bytes")).text,
               is_sound(sums) ? " Found no damage." : "");
    if (number_in(sums, "gainedBytes") > 0)
        print_line("Made checksums for %s that had none, and so could not be checked this time.",
                   phrase_of_size(number_in(sums, "gainedBytes")).text);
    if (number_in(sums, "damaged") > 0)
        print_line("Removed %s with damaged bytes.",
                   phrase_of_entries(number_in(sums, "damaged")).text);
    if (number_in(sums, "missing") > 0)
        print_line("Removed %s with missing bytes.",
                   phrase_of_entries(number_in(sums, "missing")).text);
    if (number_in(sums, "unreadable") > 0)
        print_line("Kept %s that could not be checked: %s",
                   phrase_of_entries(number_in(sums, "unreadable")).text, text_in(sums, "problem"));
}

static enum status verify(struct management_client *client, struct error *error)
{
    json_t *sums = json_object();
    char cursor[80] = "";
    int64_t shown_at = 0;
    enum status status = STATUS_OK;
    for (bool is_done = false; status == STATUS_OK && !is_done;) {
        json_t *answer = NULL;
        status = management_client_call(client, "POST", "/verify", cursor, &answer, error);
        add_answer(sums, answer);
        const json_t *next = json_object_get(answer, "next");
        is_done = !json_is_object(next);
        text_format(cursor, sizeof cursor, "&entry=%" PRId64 "&offset=%" PRId64,
                    number_in(next, "entry"), number_in(next, "offset"));
        if (!is_done && monotonic_ms() - shown_at >= PROGRESS_MS) {
            print_progress(sums, answer);
            shown_at = monotonic_ms();
        }
        json_decref(answer);
    }
    if (status == STATUS_OK) {
        (client->as_json ? print_json : print_result)(sums);
        status = is_sound(sums) ? STATUS_OK : answer_is_no(error);
    }
    json_decref(sums);
    return status;
}

enum status command_verify(const struct settings *settings, int argument_count, char **arguments,
                           struct error *error)
{
    static const struct management_option options[] = {{"json", OPTION_JSON, NULL}, {0}};
    return management_client_run(&(struct management_command){options, 0, verify}, settings,
                                 argument_count, arguments, error);
}
