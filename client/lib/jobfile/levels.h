/* A job that makes an image's mip chain, and writes each level as a file of its own. */
#pragma once

#include "client/lib/jobfile/job_file.h"

/* For a file that has no tree yet. */
bool levels_describe(struct job_file *file, const struct gpud_mipmap *mipmap, struct error *err);
/* In place of job_file_finish(). The result gets each level's path, and the image's shape. */
bool levels_write(struct job_file *file, cJSON *result, struct error *err);
