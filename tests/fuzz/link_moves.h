/* The input of link_fuzz.c is a run of moves, each a byte followed by its operands. */
#pragma once

enum link_move {
	CHILD_SENDS,     /* a byte of type, two of size, and the body */
	CHILD_FLOODS,    /* a byte: so many KiB */
	CHILD_SCRIBBLES, /* a byte for the ring, a signed one for the word, and the word */
	CHILD_RECEIVES,
	DAEMON_SENDS, /* a byte: so many KiB */
	DAEMON_RECEIVES,
	DAEMON_SLEEPS,
	N_LINK_MOVES,
};
