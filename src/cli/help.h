/* The two forms of help, both made from the tables of subcommands and settings. */
#pragma once

#include "base/buffer.h"

/* With the name of a subcommand, only its own lines. */
void help_append_text(const char *command_name, struct buffer *text);
/* All of docs/configuration.md. */
void help_append_markdown(struct buffer *text);
