/* What the daemon tells a service manager, such as systemd. Without one, these do nothing. */
#pragma once

#include <uv.h>

/* The watchdog is fed from the loop, so a loop that hangs gets the daemon restarted. */
void service_start_watchdog(uv_timer_t *watchdog, uv_loop_t *loop);
void service_report_ready(void);
void service_report_stopping(void);
