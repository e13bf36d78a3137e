/* The input of session_fuzz.c is a run of moves. Each is a byte, a byte that picks the client or
 * the child, and its operands. A text or a body is two bytes of size, and so many bytes. */
#pragma once

enum session_move {
	CLIENT_ASKS,       /* a byte for one of the requests below, and one for its blanks */
	CLIENT_WRITES,     /* a text */
	CLIENT_RUNS,       /* in a frame; a byte for the blanks, and one for the kind of value */
	CLIENT_SENDS_BODY, /* a byte of type, and a body */
	CLIENT_SCRIBBLES,  /* as in link_moves.h */
	CLIENT_READS,
	CLIENT_LEAVES,
	LOOP_TURNS,
	THREAD_ENDS,
	TIME_PASSES, /* a byte: 2 to that power, in microseconds */
	CHILDREN_WARM_UP,
	ALL_GOES_WELL,
	RUN_STARTS,
	BATCH_STARTS,
	RUN_SUCCEEDS,
	CHILD_FAILS, /* a byte each for the kind of error, the step, the buffer and the flags */
	RUNNER_NEEDS_MEMORY,
	CHILD_LIES, /* a byte of type, and a body */
	CHILD_EXITS,
	N_SESSION_MOVES,
};

/* The blanks are @ and ^, each the name a or b, and #, a number. A ' stands for a ". */
#define KERNEL(code) "'kernels':{'k':{" code "}}"
#define SOURCE "'source':';','language':'cuda'"
#define LAUNCH(n) "{'kernel':'k','block':[1],'grid':[" n "],'args':['x'," n "]}"
#define JOB(code, x, step) "{" KERNEL(code) ",'buffers':{'x':{" x "}},'steps':[" step "]}"
#define FLOATS(n) "'dtype':'float32','shape':[" n "]"
#define VAR "{'var':'v'}"
#define SUBMIT(x) "'submit','params':" JOB(SOURCE, x, LAUNCH("1"))
#define PREPARE(code, x, step) "'prepare','params':{'name':'@','job':" JOB(code, x, step) "}"

static const char *const session_requests[] = {
        "'channel','params':{'version':1}",
        "'attach','params':{'region':'@'}",
        "'hold','params':{'name':'@'," SOURCE "}",
        PREPARE(SOURCE, FLOATS(VAR) ",'output':true", LAUNCH(VAR)),
        PREPARE("'code':'^'", FLOATS("2") ",'fill':" VAR ",'keep':'^'", LAUNCH("1")),
        PREPARE(SOURCE, "'dtype':'float32','data':" VAR ",'output':{'region':'^'}", LAUNCH("1")),
        PREPARE(SOURCE, "'from':'^'",
                "{'repeat':2,'index':'i','steps':[{'kernel':'k','block':[1],'grid':[1],'args':"
                "['x'," VAR "]},"
                "{'kernel':'k','block':[1],'grid':[1],'args':['x',{'var':'i'}]}]}"),
        PREPARE(SOURCE,
                FLOATS("2") ",'region':'^','byte_offset':" VAR ",'keep':'^','readonly':true",
                LAUNCH("1")),
        "'run','params':{'name':'@','values':{'v':#}}",
        "'run','params':{'name':'@','values':{'v':[#,1]}}",
        "'run','params':{'name':'@','values':{'v':{'base64':'AAAAAA=='}}}",
        SUBMIT(FLOATS("#") ",'output':true"),
        SUBMIT(FLOATS("#") ",'keep':'@'"),
        SUBMIT(FLOATS("#") ",'keep':'@','readonly':true"),
        SUBMIT("'from':'@','output':true"),
        SUBMIT("'from':'@','keep':'^'"),
        SUBMIT("'from':'@','keep':'^','readonly':true"),
        SUBMIT("'from':'@','output':{'region':'^'}"),
        SUBMIT(FLOATS("2") ",'region':'@','output':{'region':'^'}"),
        SUBMIT("'from':'@','keep':'^','wrong':1"),
        "'submit','params':{'isolate':true,'buffers':{'x':{'from':'@','output':true}}}",
        "'submit','params':{'api':'vulkan','buffers':{'x':{" FLOATS("#") ",'keep':'@'}}}",
        "'submit','params':{'buffers':{'x':{'from':'@','keep':'^'},'y':{'from':'^','keep':'@'}}}",
        SUBMIT("'from':'@','byte_offset':4,'shape':[#],'output':true"),
        SUBMIT("'from':'@','byte_offset':0,'shape':[1],'keep':'^'"),
        SUBMIT(FLOATS("1") ",'output':{'kept':'@','byte_offset':#}"),
        SUBMIT(FLOATS("2") ",'region':'@','in_place':true"),
        "'export','params':{'name':'@'}",
        "'inspect','params':{" SOURCE "}",
        "'forget','params':{'name':'@'}",
        "'release','params':{'name':'@'}",
        "'detach','params':{'region':'@'}",
        "'cancel','params':{'job':#}",
        "'jobs'",
        "'status'",
};

/* Indices of those. The ones before ASK_HOLD bring a descriptor. */
enum { ASK_CHANNEL, ASK_ATTACH, ASK_HOLD, ASK_PREPARE, ASK_RUN = 8, ASK_KEEP = 12 };
/* The byte of blanks that makes # 40,000. */
enum { LONG_BLANKS = 56 };
