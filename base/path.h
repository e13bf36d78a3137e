/* Paths, also of files that are not there yet. Each result is for free(). */
#pragma once

char *path_folder(const char *path);
/* Without links or dots. */
char *path_resolve(const char *path);
