/* The twin of kernels/reduce.cuh, which has the contract. */
#define ADDS (OP <= 1)
#define IS_MEAN (OP == 1)
#define FINDS (OP >= 4)
#define RISES (OP == 2 || OP == 4)

/* A device that flushes denormals takes them all for 0, so floats are compared by integer ranks. */
#define RANKS (!ADDS && TOTAL >= FLOAT32)

#if !RANKS
#define Value TYPE(VALUE)
#define Total TYPE(TOTAL)
#elif TOTAL == FLOAT32
#define Value int
#define Total int
#else
#define Value int64_t
#define Total int64_t
#endif
#define Index TYPE(INDEX)

layout(local_size_x = THREADS) in;

POINTER(Position, int64_t, 8);

/* A vector of WIDTH elements is loaded as words. */
#define VECTOR_BYTES (WIDTH * BYTES(IN))
#if VECTOR_BYTES == 16
POINTER(Vector, uvec4, 16);
#define WORDS(vector) (vector)
#elif VECTOR_BYTES == 8
POINTER(Vector, uvec2, 8);
#define WORDS(vector) uvec4(vector, 0, 0)
#else
#if VECTOR_BYTES == 4
POINTER(Vector, uint, 4);
#elif VECTOR_BYTES == 2
POINTER(Vector, uint16_t, 2);
#else
POINTER(Vector, uint8_t, 1);
#endif
#define WORDS(vector) uvec4(uint(vector), 0, 0, 0)
#endif

#if RANKS
#define SIGN_BIT (Value(1) << (8 * BYTES(VALUE) - 1))

/* A NaN beats every number. -0 comes just below 0, but ties with it where an index is sought. */
Value rank(Value bits)
{
	Format format = VALUE == FLOAT32 ? SINGLE : DOUBLE;
	Value magnitude = bits & ~SIGN_BIT, nan = Value(not_a_number(format));

	return magnitude > Value(infinity(format)) ? (RISES ? nan : ~nan) : bits < 0 ? ~magnitude + int(FINDS) : magnitude;
}

Value bits_of_rank(Value ranked)
{
	return ranked < 0 ? ~(ranked - int(FINDS)) | SIGN_BIT : ranked;
}

#define FROM_BITS(bits) rank(Value(bits))
#elif IN == FLOAT64
#define FROM_BITS uint64BitsToDouble
#else
#define FROM_BITS uintBitsToFloat
#endif

Value element(uvec4 words, int i)
{
	const int bits = 8 * BYTES(IN);
	uint word = words[i * bits / 32];

#if IN == FLOAT64
	return FROM_BITS(pack64(uvec2(word, words[2 * i + 1])));
#elif IN == INT64
	return Value(int64_t(pack64(uvec2(word, words[2 * i + 1]))));
#elif IN == UINT64
	return Value(pack64(uvec2(word, words[2 * i + 1])));
#elif IN == FLOAT32
	return FROM_BITS(word);
#elif IN == FLOAT16
	return FROM_BITS(floatBitsToUint(unpackHalf2x16(word)[i % 2]));
#elif IN == BFLOAT16
	return FROM_BITS(i % 2 == 0 ? word << 16 : word & 0xffff0000u);
#elif IN == BOOL
	return Value(bitfieldExtract(word, i * bits % 32, bits) != 0);
#elif IN >= INT8 && IN <= INT32
	return Value(bits == 32 ? int(word) : bitfieldExtract(int(word), i * bits % 32, bits));
#else
	return Value(bits == 32 ? word : bitfieldExtract(word, i * bits % 32, bits));
#endif
}

Value neutral()
{
#if ADDS
	return Value(0);
#else
	Value lowest = RANKS || VALUE <= INT64 ? Value(1) << (8 * BYTES(VALUE) - 1) : Value(0);

	return RISES ? lowest : ~lowest;
#endif
}

bool beats(Total value, Total best)
{
	return RISES ? value > best : value < best;
}

struct Result {
	Total total;
	uint index;
	Value pending;
};

Result no_result()
{
	return Result(Total(neutral()), 0u, Value(0));
}

void take(inout Result result, Value value, uint at)
{
#if ADDS
	result.pending += value;
#else
	bool wins = beats(value, result.total);

	result.total = wins ? value : result.total;
	result.index = wins ? at : result.index;
#endif
}

void end_pass(inout Result result)
{
#if ADDS
	result.total += Total(result.pending);
	result.pending = Value(0);
#endif
}

void merge(inout Result result, Total other, uint at)
{
#if ADDS
	result.total += other;
#else
	bool wins = beats(other, result.total) || (FINDS && at < result.index && !beats(result.total, other));

	result.total = wins ? other : result.total;
	result.index = wins ? at : result.index;
#endif
}

int64_t position(Result result, Index first, ConstMemory indices_in, Index line, Index stride)
{
#if HAS_INDICES
	return AT(Position, indices_in, line + (first + result.index) * stride);
#else
	return int64_t(first + result.index);
#endif
}

#if IS_MEAN
u64 mean(Format to, Total total, u64 count)
{
#if TOTAL == FLOAT32
	return divide_float(to, SINGLE, floatBitsToUint(total), count);
#elif TOTAL == FLOAT64
	return divide_float(to, DOUBLE, doubleBitsToUint64(total), count);
#else
	return divide(to, total < 0, Number(u64(total < 0 ? -total : total), 0), count);
#endif
}
#endif

#if (RANKS || (IS_MEAN && IS_LAST)) && OUT == FLOAT64
#define Out u64 /* its bits, so that the device needs no float64 */
#elif BYTES(OUT) >= 4
#define Out TYPE(OUT)
#elif BYTES(OUT) == 2
#define Out uint16_t
#else
#define Out uint8_t
#endif
POINTER(Output, Out, BYTES(OUT));

/* Types under 32 bits cannot stand in every expression, so the result is stored as Out(value()). */
#if BYTES(OUT) >= 4
Out
#else
uint
#endif
value(Result result, u64 full_length)
{
#if IS_MEAN && IS_LAST && OUT == FLOAT64
	u64 total = mean(DOUBLE, result.total, full_length);
#elif IS_MEAN && IS_LAST
	float total = uintBitsToFloat(uint(mean(SINGLE, result.total, full_length)));
#elif RANKS && TOTAL == FLOAT32
	float total = intBitsToFloat(bits_of_rank(result.total));
#elif RANKS
	Total total = bits_of_rank(result.total);
#else
	Total total = result.total;
#endif

#if OUT == FLOAT16
	return float_to_float16(float(total));
#elif OUT == BFLOAT16
	return float_to_bfloat16(float(total));
#elif BYTES(OUT) < 4
	return uint(total);
#else
	return Out(total);
#endif
}
