/* What the daemon and its children say to each other. Fields are encoded as in wire.h. */
#pragma once

enum message_type {
	/* To a compiler: a struct compile_request. */
	MESSAGE_COMPILE,
	/* From a compiler: an error or success; the log; a span with the program, if any. */
	MESSAGE_COMPILED,

	/* From a runner, first: an error or success; an array of struct device_info.
	 * A machine without the API's driver has no devices, which is no error. */
	MESSAGE_DEVICES,
	/* To a runner, once: the bare UUID of the device to open. */
	MESSAGE_OPEN,
	/* From a runner, when it is warm: an error or success. */
	MESSAGE_OPENED,
	/* To a runner: a program's id, then (to the end of the message) the program.
	 * Trouble with loading it is reported by the plans that use it. */
	MESSAGE_PROGRAM,
	/* To a runner: a region's id, and whether it may be mapped. Its descriptor has gone ahead.
	 */
	MESSAGE_REGION,
	/* To a runner: the id of a program, a region or a kept buffer that no later plan uses. */
	MESSAGE_FORGET_PROGRAM,
	MESSAGE_FORGET_REGION,
	MESSAGE_FORGET_KEPT,
	/* To a runner: a ticket (window.h), then (to the end of the message) a struct plan. */
	MESSAGE_RUN,
	/* From a runner: a struct outcome, for each ticket that it could claim. */
	MESSAGE_OUTCOME,
};
