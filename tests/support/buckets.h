/* Points a fixture at a bucket service that harness.with_services has started. */
#pragma once

#include "support/fixture.h"

/* Each call takes a new STORAGE_PREFIX in the one bucket. False if that service is not running. */
bool fixture_use_s3(struct fixture *fixture);
bool fixture_use_gcs(struct fixture *fixture);
bool fixture_use_azure(struct fixture *fixture);
