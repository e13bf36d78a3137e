/* What the two reductions share. They reduce the middle axis of [outer, length, inner], in
 * `n_chunks` chunks of `chunk`, to [outer, n_chunks, inner].
 *
 * Elements of IN are combined as VALUE within a pass, and as TOTAL across passes and threads.
 * Unless IS_LAST, results are totals, and the arg ops' indices go to `indices_out`. With
 * HAS_INDICES the input is such results, and `indices_in` says where each came from. */
enum { SUM, MEAN, MAX, MIN, ARGMAX, ARGMIN };
enum { ADDS = OP == SUM || OP == MEAN, FINDS = OP == ARGMAX || OP == ARGMIN, RISES = OP == MAX || OP == ARGMAX };

typedef Type<IN> In;
typedef Type<VALUE> Value;
typedef Type<TOTAL> Total;
typedef Type<OUT> Out;
typedef Type<INDEX> Index;

/* Any byte but zero is true. */
__device__ inline Value widen(In element)
{
	return IN == BOOL ? Value(Value(element) != 0) : Value(element);
}

/* What changes no result. */
__device__ inline Value neutral()
{
	if (ADDS)
		return 0;
	if (VALUE >= FLOAT32)
		return Value(__uint_as_float(RISES ? 0xff800000 : 0x7f800000));

	u64 lowest = VALUE <= INT64 ? u64(1) << (8 * sizeof(Value) - 1) : 0;
	return Value(RISES ? lowest : ~lowest);
}

/* Strictly, so that the first of equals stays. A NaN beats all but a NaN. */
__device__ inline bool beats(Total value, Total best)
{
	return !(RISES ? value <= best : value >= best) && best == best;
}

struct Result {
	Total total = neutral();
	unsigned index = 0; /* in the chunk; right even if nothing beats the neutral value */
	Value pending = 0;

	/* Elements come in the order of their indices. */
	__device__ void take(Value value, unsigned at)
	{
		if (ADDS) {
			pending += value;
		} else if (beats(value, total)) {
			total = value;
			index = at;
		}
	}

	__device__ void end_pass()
	{
		if (ADDS)
			total += pending;
		pending = 0;
	}

	__device__ void merge(Total other, unsigned at)
	{
		if (ADDS) {
			total += other;
		} else if (beats(other, total) || (FINDS && at < index && !beats(total, other))) {
			total = other;
			index = at;
		}
	}

	/* `first` is the chunk's place on the axis; `line` and `stride` locate the axis in the input. */
	__device__ long long position(Index first, const long long *indices_in, Index line, Index stride) const
	{
		return HAS_INDICES ? indices_in[line + (first + index) * stride] : first + index;
	}

	__device__ Out value(u64 full_length) const
	{
		typedef Type<TOTAL == FLOAT32 ? FLOAT32 : FLOAT64> Real;

		return OP == MEAN && IS_LAST ? Out(Real(total) / Real(full_length)) : Out(total);
	}
};
