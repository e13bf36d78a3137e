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
	 * Trouble with loading it is reported by the runs that use it. */
	MESSAGE_PROGRAM,
	/* To a runner: the id of a region, of one that may be mapped, or of a read-only kept
	 * buffer. Its descriptor has gone ahead. */
	MESSAGE_REGION,
	MESSAGE_PINNED_REGION,
	MESSAGE_SHARED,
	/* The same for a device region, followed by its size. */
	MESSAGE_DEVICE_REGION,
	/* To a runner: the id of a program, a region or a kept buffer that no later run uses. */
	MESSAGE_FORGET_PROGRAM,
	MESSAGE_FORGET_REGION,
	MESSAGE_FORGET_KEPT,
	/* To a runner: the struct plan of the runs that follow. */
	MESSAGE_PLAN,
	/* To a runner: a struct plan_run. */
	MESSAGE_RUN,
	/* From a runner: a struct outcome, for each run that it has started, in their order. A
	 * descriptor has gone ahead for each read-only buffer that the run has kept, and for a
	 * writable one that it exports. */
	MESSAGE_OUTCOME,
	/* From a runner: the device is full. A number tells how often it has said so for one block.
	 */
	MESSAGE_NEEDS_MEMORY,
	/* To a runner: free the memory that no run is using. */
	MESSAGE_TRIM,
};
