"""The keys that only job files have, resolved as gpuctl does in client/jobfile/."""
