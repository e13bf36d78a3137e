#include "client/lib/jobfile/expansion.h"

#include <utlist.h>

/* Macros can double their text at each level, so one name gets only this much work. */
enum { MAX_TOKEN_BYTES = 1 << 20, MAX_DEPTH = 64, MAX_CHOICES = 64 };

/* The macros whose expansion a token came from, and which it therefore cannot call. */
struct origin {
	const struct macro *macro;
	const struct origin *outer;
};

struct token {
	struct span text;
	bool follows_space;
	bool is_final; /* it was met inside the macro that it names */
	const struct origin *origin;
	struct token *prev, *next;
};

/* The definition that is taken to hold for a name. NULL leaves the name undefined. */
struct choice {
	const struct macro *latest;
	const struct macro *taken;
};

struct attempt {
	const struct expander *expander;
	const char *file;
	struct arena arena;
	struct choice choices[MAX_CHOICES]; /* in the order in which the names were met */
	size_t n_choices;
	size_t depth;
	size_t work;
};

struct argument {
	struct span parameter;
	struct token *tokens;
	struct argument *next;
};

static bool is_exhausted(const struct attempt *attempt)
{
	return attempt->work > MAX_TOKEN_BYTES;
}

static bool token_is(const struct token *token, const char *text)
{
	return token && word_is(token->text, text);
}

static void append(struct attempt *attempt, struct token **list, struct token token)
{
	struct token *added = arena_copy(&attempt->arena, &token, sizeof(token));

	attempt->work += sizeof(token) + token.text.size;
	DL_APPEND(*list, added);
}

static struct token *take_first(struct token **list)
{
	struct token *first = *list;

	DL_DELETE(*list, first);
	return first;
}

static struct token *tokenize(struct attempt *attempt, const char *at)
{
	struct token *tokens = NULL;

	for (const char *start; *(start = at + strspn(at, " \t")); at = start + token_length(start))
		append(attempt, &tokens,
		       (struct token){{start, token_length(start)}, .follows_space = start > at});
	return tokens;
}

static const char *spell(struct attempt *attempt, const struct token *tokens)
{
	struct bytes text = {0};

	for (const struct token *token = tokens; token; token = token->next) {
		bytes_append(&text, " ", token->follows_space && token != tokens);
		bytes_append(&text, token->text.data, token->text.size);
	}
	const char *spelling = arena_string(&attempt->arena, bytes_string(&text));
	bytes_free(&text);
	return spelling;
}

static struct token *quote(struct attempt *attempt, const char *text)
{
	return tokenize(attempt, arena_format(&attempt->arena, "\"%s\"", text));
}

static const struct macro *choose_definition(struct attempt *attempt, struct span name)
{
	const struct macro *of_job = macros_find(attempt->expander->of_job, name);
	const struct macro *latest = macros_find(attempt->expander->of_code, name);

	if (of_job || !latest)
		return of_job;
	for (size_t i = 0; i < attempt->n_choices; i++)
		if (attempt->choices[i].latest == latest)
			return attempt->choices[i].taken;
	if (attempt->n_choices == MAX_CHOICES)
		attempt->work += MAX_TOKEN_BYTES;
	else
		attempt->choices[attempt->n_choices++] = (struct choice){latest, latest};
	return latest;
}

/* Counts like an odometer. Returns false after the last combination. */
static bool choose_anew(struct attempt *attempt)
{
	while (attempt->n_choices && !attempt->choices[attempt->n_choices - 1].taken)
		attempt->n_choices--;
	if (!attempt->n_choices)
		return false;

	struct choice *last = &attempt->choices[attempt->n_choices - 1];
	last->taken = last->taken->namesake;
	return true;
}

/* Takes tokens up to the closing parenthesis or, unless the rest is wanted, up to a comma. */
static struct token *take_argument(struct token **input, bool takes_rest)
{
	struct token *tokens = NULL;

	for (int depth = 0; *input;) {
		if (!depth && (token_is(*input, ")") || (!takes_rest && token_is(*input, ","))))
			break;

		struct token *token = take_first(input);
		depth += token_is(token, "(") - token_is(token, ")");
		DL_APPEND(tokens, token);
	}
	return tokens;
}

/* The input starts after the opening parenthesis, and is left at the closing one. */
static struct argument *take_arguments(struct attempt *attempt, const struct macro *macro,
                                       struct token **input)
{
	struct argument *arguments = NULL;
	char *rest = arena_string(&attempt->arena, macro->parameters);

	attempt->work += strlen(rest);
	for (const char *parameter; (parameter = strsep(&rest, ","));) {
		struct argument *argument = ARENA_NEW(&attempt->arena, struct argument, 1);

		argument->parameter =
		        word_find(word_find(parameter).size ? parameter : "__VA_ARGS__");
		argument->tokens = take_argument(input, strstr(parameter, "..."));
		LL_PREPEND(arguments, argument);
		if (token_is(*input, ","))
			take_first(input);
	}
	return arguments;
}

static const struct argument *find_argument(const struct argument *argument,
                                            const struct token *token)
{
	while (argument &&
	       (!token || argument->parameter.size != token->text.size ||
	        memcmp(argument->parameter.data, token->text.data, token->text.size) != 0))
		argument = argument->next;
	return argument;
}

static struct token *expand(struct attempt *attempt, struct token *input);

/* What the next token of a macro's body stands for. */
static struct token *take_operand(struct attempt *attempt, struct token **body,
                                  const struct argument *arguments, bool follows_paste)
{
	const struct token *token = take_first(body);
	const struct argument *argument = find_argument(arguments, token);
	struct token *tokens = NULL;

	if (token_is(token, "#") && find_argument(arguments, *body)) {
		argument = find_argument(arguments, take_first(body));
		tokens = quote(attempt, spell(attempt, argument->tokens));
	} else if (argument) {
		for (const struct token *each = argument->tokens; each; each = each->next)
			append(attempt, &tokens, *each);
		if (!follows_paste && !token_is(*body, "##"))
			tokens = expand(attempt, tokens);
	} else {
		append(attempt, &tokens, *token);
	}
	if (tokens)
		tokens->follows_space = token->follows_space && !follows_paste;
	return tokens;
}

static void paste(struct attempt *attempt, struct token *left, const struct token *right)
{
	const char *text = arena_format(&attempt->arena, "%.*s%.*s", (int)left->text.size,
	                                (const char *)left->text.data, (int)right->text.size,
	                                (const char *)right->text.data);

	left->text = (struct span){text, strlen(text)};
	left->is_final = false;
	attempt->work += left->text.size;
}

static struct token *substitute(struct attempt *attempt, const struct macro *macro,
                                const struct argument *arguments)
{
	struct token *body = tokenize(attempt, macro->body);
	struct token *result = NULL;

	while (body && !is_exhausted(attempt)) {
		struct token *left = take_operand(attempt, &body, arguments, false);

		while (token_is(body, "##") && body->next && !is_exhausted(attempt)) {
			take_first(&body);
			struct token *right = take_operand(attempt, &body, arguments, true);

			if (left && right)
				paste(attempt, left->prev, take_first(&right));
			DL_CONCAT(left, right);
		}
		DL_CONCAT(result, left);
	}
	return result;
}

/* The macro that the token calls, given what follows it, or NULL. */
static const struct macro *find_called(struct attempt *attempt, struct token *token,
                                       const struct token *following)
{
	const struct macro *macro = choose_definition(attempt, token->text);

	for (const struct origin *origin = token->origin; macro && origin; origin = origin->outer)
		token->is_final |= origin->macro == macro;
	if (!macro || token->is_final || (macro->parameters && !token_is(following, "(")))
		return NULL;
	return macro;
}

/* Takes the call's arguments from the input, and returns what replaces the call. */
static struct token *call(struct attempt *attempt, const struct macro *macro,
                          const struct token *name, struct token **input)
{
	struct origin *origin = ARENA_NEW(&attempt->arena, struct origin, 1);
	const struct argument *arguments = NULL;

	*origin = (struct origin){macro, name->origin};
	if (macro->parameters) {
		take_first(input);
		arguments = take_arguments(attempt, macro, input);
		if (*input)
			origin->outer = take_first(input)->origin;
	}

	struct token *result = substitute(attempt, macro, arguments);
	for (struct token *token = result; token; token = token->next)
		token->origin = origin;
	if (result)
		result->follows_space = name->follows_space;
	return result;
}

static struct token *expand(struct attempt *attempt, struct token *input)
{
	struct token *output = NULL;

	if (++attempt->depth > MAX_DEPTH)
		attempt->work += MAX_TOKEN_BYTES;
	while (input && !is_exhausted(attempt)) {
		struct token *token = take_first(&input);
		const struct macro *macro = find_called(attempt, token, input);

		if (macro) {
			struct token *result = call(attempt, macro, token, &input);

			DL_CONCAT(result, input);
			input = result;
		} else {
			if (token_is(token, "__FILE__"))
				token->text = quote(attempt, attempt->file)->text;
			DL_APPEND(output, token);
		}
	}
	attempt->depth--;
	return output;
}

static const char *describe_choices(struct expander *expander, const struct attempt *attempt)
{
	struct arena *arena = expander->tagged.arena;
	struct bytes text = {0};

	bytes_append_string(&text, "1");
	for (size_t i = 0; i < attempt->n_choices; i++) {
		const struct choice *choice = &attempt->choices[i];
		const char *name = choice->latest->name;

		bytes_printf(&text, " && %sdefined %s", choice->taken ? "" : "!", name);
		if (!choice->taken)
			continue;
		bytes_printf(&text, " && " TAG_PREFIX "%s == %zu", name, choice->taken->number);
		macros_add(&expander->tagged, arena_format(arena, "define %s", name));
	}
	const char *condition = arena_string(arena, text.data);
	bytes_free(&text);
	return condition;
}

struct expansion *expand_header_name(struct expander *expander, const char *operands,
                                     const char *file)
{
	struct arena *arena = expander->tagged.arena;
	struct attempt attempt = {expander, .file = file};
	struct expansion *expansions = NULL;

	do {
		const char *text = spell(&attempt, expand(&attempt, tokenize(&attempt, operands)));
		struct header_name name;

		if (!is_exhausted(&attempt) && header_name_read(arena, text, &name)) {
			struct expansion *added = ARENA_NEW(arena, struct expansion, 1);

			*added = (struct expansion){name, describe_choices(expander, &attempt),
			                            expansions};
			expansions = added;
		}
	} while (!is_exhausted(&attempt) && choose_anew(&attempt));
	arena_free(&attempt.arena);
	return expansions;
}
