/* On a host with the systemd service, subcommands take its settings, and so need no flags. */
#pragma once

#include "base/buffer.h"

#define SERVICE_SETTINGS_PATH "/etc/actions-cached/settings.env"

/* Whether there is a service, and neither the caller's settings nor the working folder point to
 * another server. Both lists end with NULL. */
bool service_is_meant(const char *const *environment, char *const *arguments);

/* The service's variables and then those of `environment`, which win. It ends with NULL, and points
 * into `file`, the text of an EnvironmentFile. The caller frees the list. */
const char **service_environment(char *file, const char *const *environment);
