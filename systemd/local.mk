# Not below libdir, which may name an architecture. A distribution sets these on make's command line.
systemdunitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d

dist_systemdunit_DATA = systemd/gpud-nvidia.service systemd/gpud.socket
systemdunit_DATA = systemd/gpud.service
sysusers_DATA = systemd/gpud.conf
CLEANFILES += systemd/gpud.service systemd/gpud.conf
EXTRA_DIST += systemd/gpud.default systemd/gpud.service.in systemd/gpud.sysusers

systemd/gpud.service: systemd/gpud.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) systemd && \
		sed -e 's|@bindir[@]|$(bindir)|' -e 's|@sysconfdir[@]|$(sysconfdir)|' '$<' >'$@'

systemd/gpud.conf: systemd/gpud.sysusers
	$(AM_V_GEN)$(MKDIR_P) systemd && cat '$<' >'$@'

# An administrator's edits survive both installing and uninstalling.
installed_defaults = $(DESTDIR)$(sysconfdir)/default/gpud

install_hooks += install-defaults
install-defaults: systemd/gpud.default
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)/default'
	test -e '$(installed_defaults)' || $(INSTALL_DATA) '$<' '$(installed_defaults)'

uninstall_hooks += uninstall-defaults
uninstall-defaults: systemd/gpud.default
	! cmp -s '$<' '$(installed_defaults)' || rm '$(installed_defaults)'
