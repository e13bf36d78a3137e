# No page is written by hand: they come from docs/ and from `gpud --help`.
manual_pages = man/gpuctl.1 man/libgpud.3 man/gpud-jobs.7 man/gpud-kernels.7 \
	man/gpud-arguments.7 man/gpud-ops.7 man/gpud-protocol.7
man_MANS = $(manual_pages) man/gpud.8
CLEANFILES += $(man_MANS)
EXTRA_DIST += man/from-manual.awk man/gpud.h2m

man/gpuctl.1: docs/gpuctl.md
man/gpuctl.1: summary = run jobs on GPUs through gpud
man/libgpud.3: docs/library.md
man/libgpud.3: summary = client library of gpud
man/gpud-jobs.7: docs/jobs.md
man/gpud-jobs.7: summary = the format of jobs and replies
man/gpud-kernels.7: docs/kernels.md
man/gpud-kernels.7: summary = the languages and options of kernels
man/gpud-arguments.7: docs/arguments.md
man/gpud-arguments.7: summary = what the parameters of kernels take
man/gpud-ops.7: docs/ops.md
man/gpud-ops.7: summary = the operations that are built into gpud
man/gpud-protocol.7: docs/protocol.md
man/gpud-protocol.7: summary = the JSON-RPC protocol of gpud

$(manual_pages): man/from-manual.awk Makefile
	$(AM_V_GEN)$(MKDIR_P) man && \
	$(AWK) -v name=$(basename $(@F)) -v summary='$(summary)' -f $(filter %.awk,$^) \
		$(filter %.md,$^) >$@.md && \
	$(LOWDOWN) -s -tman --out-no-smarty --parse-no-super -o $@ \
		-M title=$(basename $(@F)) -M section=$(subst .,,$(suffix $@)) \
		-M source='$(PACKAGE_STRING)' -M date=$(release_date) $@.md && \
	rm $@.md

release_date = `date -u +%F -d @$${SOURCE_DATE_EPOCH:-$$(date +%s)}`

man/gpud.8: man/gpud.h2m gpud$(EXEEXT)
	$(AM_V_GEN)$(MKDIR_P) man && \
	$(HELP2MAN) --no-info --section=8 --include=$(filter %.h2m,$^) --output=$@ ./gpud
