systemdunitdir = $(prefix)/lib/systemd/system
dist_systemdunit_DATA = systemd/gpud.socket
systemdunit_DATA = systemd/gpud.service
CLEANFILES += systemd/gpud.service
EXTRA_DIST += systemd/gpud.default systemd/gpud.service.in systemd/gpud.sysusers

systemd/gpud.service: systemd/gpud.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) systemd && \
		sed -e 's|@bindir[@]|$(bindir)|' -e 's|@sysconfdir[@]|$(sysconfdir)|' '$<' >'$@'
